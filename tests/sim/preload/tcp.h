// One end of a kernel TCP connection, as Linux runs it. Nothing arrives until receive() is called.
#pragma once

#include <poll.h>

#include <cerrno>
#include <vector>

#include "frontends/preload/stream/borrowed_stream.h"

namespace dts::preload::sim {

class Tcp final : public KernelSocket {
 public:
  explicit Tcp(Tcp& peer) : peer_(peer) {}

  // How much may be written and not yet read.
  std::size_t capacity = 3 * kWindowBytes;
  // Under memory pressure, a hand-back's writes take this much and nothing in turn.
  std::optional<std::size_t> pressure;
  bool fails_once = false;  // A hand-back's write fails, though the connection lives.

  long send(ByteView bytes) { return send(bytes, capacity); }

  long recv(ByteSpan into) {
    const std::size_t size = std::min(into.size(), unread());
    if (size != 0) {
      std::memcpy(into.data(), &peer_.sent_[taken_], size);
      peer_.edge_ |= peer_.backlog() >= peer_.capacity || peer_.backlog() >= kWindowBytes;
      taken_ += size;
      return static_cast<long>(size);
    }
    if (fin_arrived_) return 0;
    if (std::exchange(error_, false)) return -ECONNRESET;
    return dead_ || shut_reading_ ? 0 : -EAGAIN;
  }

  std::uint32_t poll() const {
    const bool read_ended = dead_ || fin_arrived_ || shut_reading_;
    return (unread() != 0 ? POLLIN : 0) | (read_ended ? POLLIN | POLLRDHUP : 0) |
           (dead_ || fin_sent_ || backlog() < capacity ? POLLOUT : 0) |
           (dead_ || (read_ended && fin_sent_) ? POLLHUP : 0) | (error_ ? POLLERR : 0);
  }

  void close() {
    if (resets_on_close_ || unread() != 0) die();
    fin_sent_ = shut_reading_ = true;
  }

  // Up to `most` bytes arrive, and then the peer's FIN or RST. A RST leaves unsent bytes behind.
  void receive(std::size_t most) {
    if (dead_) return;
    const std::size_t size = std::min(most, peer_.sent_.size() - arrived_);
    const bool refused = size != 0 && shut_reading_ && fin_sent_;
    if (!refused) arrived_ += size;
    edge_ |= size != 0;
    if (refused || peer_.dead_) return die();
    if (peer_.fin_sent_ && arrived_ == peer_.sent_.size()) {
      edge_ |= !std::exchange(fin_arrived_, true);
    }
  }

  bool established() const { return !dead_ && !fin_sent_ && !fin_arrived_; }
  bool resets_on_close() const { return resets_on_close_; }
  std::uint64_t taken() const { return taken_; }
  bool has_edge() const { return edge_; }
  bool take_edge() { return std::exchange(edge_, false); }

  void set_reset_on_close(bool enabled) override { resets_on_close_ = enabled; }
  std::optional<std::uint64_t> written() override {
    return dead_ || fin_sent_ ? std::nullopt : std::optional(sent_.size());
  }
  std::size_t unread() override { return arrived_ - taken_; }
  std::optional<std::size_t> write(ByteView bytes) override {
    if ((poll() & (POLLERR | POLLHUP)) != 0 || std::exchange(fails_once, false))
      return std::nullopt;
    if (pressure) {
      edge_ = true;
      if (squeezed_ = !squeezed_; !squeezed_) return 0;
      bytes = bytes.first(std::min(bytes.size(), *pressure));
    }
    return std::max(send(bytes, std::max(capacity, kWindowBytes)), 0L);
  }
  void shut_down(bool reading, bool writing) override {
    shut_reading_ |= reading;
    fin_sent_ |= writing;
  }
  void reset() override {
    if (error_) return;
    die();
    arrived_ = taken_;
    fin_arrived_ = false;
  }

 private:
  std::size_t unread() const { return arrived_ - taken_; }
  std::size_t backlog() const { return sent_.size() - peer_.taken_; }
  void die() { dead_ = error_ = edge_ = true; }

  long send(ByteView bytes, std::size_t limit) {
    if (std::exchange(error_, false)) return -ECONNRESET;
    if (dead_ || fin_sent_) return -EPIPE;
    if (backlog() >= limit) return -EAGAIN;
    bytes = bytes.first(std::min(bytes.size(), limit - backlog()));
    sent_.insert(sent_.end(), bytes.begin(), bytes.end());
    return static_cast<long>(bytes.size());
  }

  Tcp& peer_;
  std::vector<std::byte> sent_;
  std::size_t arrived_ = 0;  // These two count the peer's bytes.
  std::size_t taken_ = 0;
  bool resets_on_close_ = false;
  bool fin_sent_ = false;
  bool fin_arrived_ = false;
  bool shut_reading_ = false;
  bool dead_ = false;
  bool error_ = false;
  bool edge_ = false;
  bool squeezed_ = false;
};

}  // namespace dts::preload::sim
