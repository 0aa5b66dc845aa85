#include "transports/tcp/encrypted_link.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/out_of_memory.h"
#include "transports/frame_stream.h"
#include "transports/tcp/tcp_link.h"

namespace dts::transport::tcp {
namespace {

// A record is verified whole before it is copied into place, so it should fit the processor's
// cache.
constexpr std::size_t kSealedPayloadBytesMax = 256 << 10;
// A payload of this size ends its record, and is encrypted straight from the caller's memory.
constexpr std::size_t kUncopiedBytesMin = 4 << 10;
// Smaller frames share a record until it has this many bytes.
constexpr std::size_t kSharedRecordBytes = 32 << 10;
// On a slow link, a record can take longer than the failure detector waits. So this much of one is
// a sign of life. Less would let the peer's pings keep up a link that waits for a forged length.
constexpr std::size_t kProgressBytes = 1024;
static_assert(kSealedPayloadBytesMax + 3 * kSharedRecordBytes <= Cipher::kRecordBytesMax);

// Carries the stream of frames in records. Each record is one frame of the link underneath: its
// header is the tag, and its payload the ciphertext. Records are numbered by their order, so one
// that is replayed, or follows a missing one, fails to open.
//
// Frames are taken only while the link underneath has room, and only a record can fill that link.
// So a record is never turned down, unless that link has failed.
class EncryptedLink final : public Link, private LinkHandler {
 public:
  EncryptedLink(BufferPool& pool, std::unique_ptr<Link>& inner, const LinkSecrets& secrets)
      : sealer_(secrets.sending),
        opener_(secrets.receiving),
        output_(pool.spare_sealed),
        input_(pool.spare_opened),
        inner_(static_cast<StreamLink*>(inner.release())) {}

  LinkCaps caps() const override {
    LinkCaps caps = inner_->caps();
    caps.payload_bytes_max = kSealedPayloadBytesMax;
    return caps;
  }
  void set_handler(LinkHandler& handler) override {
    handler_ = &handler;
    reader_.set_handler(handler);
    inner_->set_handler(*this);
  }
  bool send(ByteView header, ByteView payload) override {
    if (has_failed_ || !inner_->takes_frame()) return false;
    const bool is_copied = payload.size() < kUncopiedBytesMin;
    output_.put_frame(header, payload, is_copied);
    if (!is_copied) {
      send_record(payload);
    } else if (output_.bytes().size() >= kSharedRecordBytes) {
      send_record();
    }
    return true;
  }
  ByteSpan frame_room(std::size_t size) override {
    if (has_failed_ || size >= kUncopiedBytesMin || !inner_->takes_frame()) return {};
    const ByteSpan room = output_.room_for(size);
    return room.first(std::min(room.size(), kSharedRecordBytes));
  }
  void commit_frames(std::size_t size) override {
    output_.extend(size);
    if (output_.bytes().size() >= kSharedRecordBytes) send_record();
  }
  void flush() override {
    if (!output_.empty()) send_record();
    inner_->flush();
  }
  bool host_answers() const override { return inner_->host_answers(); }
  bool all_acked() const override { return !has_failed_ && output_.empty() && inner_->all_acked(); }
  void set_drop_input(bool drop_input) override { inner_->set_drop_input(drop_input); }
  void fence(FenceWhen when) override {
    is_fenced_ = true;
    if (when == FenceWhen::kAfterFlush && !output_.empty()) {
      if_memory_allows([this] { send_record(); });
    }
    output_.clear();
    inner_->fence(when);
  }

 private:
  void send_record(ByteView tail = {}) {
    const std::size_t head_size = output_.bytes().size();
    const std::uint64_t number = sent_++;
    // If this record is not sent, its number is still used up, so the peer fails the link.
    try {
      output_.extend(tail.size());
      const ByteSpan record = output_.bytes();
      Cipher::Tag tag;
      if (sealer_.seal(number, {}, {record.first(head_size), tail}, record.data(), tag)) {
        inner_->send(tag, record);
      }
    } catch (const std::bad_alloc&) {
      output_.clear();
      throw;
    }
    output_.clear();
  }

  void on_header(ByteView header, std::size_t payload_size) override {
    if (has_failed_) return;
    if (header.size() != tag_.size() || payload_size == 0 || payload_size > Cipher::kRecordBytesMax)
      return reject_record();
    std::ranges::copy(header, tag_.begin());
    input_.extend(payload_size);
    reported_ = 0;
  }
  ByteSpan receive_buffer(std::size_t offset) override {
    if (has_failed_) return {};
    if (offset >= reported_ + kProgressBytes) {
      reported_ = offset;
      handler_->on_progress();
    }
    return input_.bytes().subspan(offset);
  }
  void on_payload() override {
    if (has_failed_) return;
    const ByteSpan record = input_.bytes();
    if (!opener_.open(received_++, {}, record, tag_, record.data())) return reject_record();
    if (!reader_.feed(record)) {
      on_failed({Errc::kProtocol, "the peer sent a frame with impossible sizes"});
    }
    input_.clear();
  }
  void reject_record() {
    on_failed({Errc::kPathFailed, "a record failed authentication; it was changed on its way"});
  }
  void on_direct_done(std::size_t /*count*/) override {}
  void on_probe_answered() override {}
  void on_writable() override {
    if (!has_failed_) handler_->on_writable();
  }
  void on_failed(const Error& error) override {
    input_.clear();
    if (!std::exchange(has_failed_, true) && !is_fenced_) handler_->on_failed(error);
  }
  void on_fenced() override { handler_->on_fenced(); }

  Cipher sealer_;
  Cipher opener_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  Output output_;             // Frames that are not sealed yet.
  Output input_;              // The record that is arriving.
  std::size_t reported_ = 0;  // How much of it had come at the last on_progress().
  Cipher::Tag tag_{};
  FrameReader reader_;
  LinkHandler* handler_ = nullptr;
  bool has_failed_ = false;
  bool is_fenced_ = false;
  std::unique_ptr<StreamLink> inner_;  // Last, so that it is taken only once nothing can throw.
};

}  // namespace

void encrypt_link(BufferPool& pool, std::unique_ptr<Link>& link, const LinkSecrets& secrets) {
  assert(dynamic_cast<StreamLink*>(link.get()) != nullptr);
  link = std::make_unique<EncryptedLink>(pool, link, secrets);
}

}  // namespace dts::transport::tcp
