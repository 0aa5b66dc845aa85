// The blocks that one link has borrowed from a SendPool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "transports/verbs/send_pool.h"
#include "transports/verbs/window_policy.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {

// Hands out the bytes of the current block in order. A block that has ended goes back to the pool
// when its requests have completed. A busy link keeps its current block between flushes; any other
// gives it up at each flush, and so holds none when idle. SendQueue owns it, on the worker's
// thread.
class SendBuffers final : private SendPool::Waiter {
 public:
  class Owner {
   public:
    // Comes after start_block() has failed, and maybe inside a call on another link.
    virtual void on_block_granted() = 0;
    // The link must call stop_keeping() once it is at rest.
    virtual void on_block_kept() = 0;
    // has_block() has changed. It may come inside a call on another link.
    virtual void on_block_changed() = 0;

   protected:
    ~Owner() = default;
  };

  static constexpr std::size_t kAlignment = 64;
  // The current block has at least this much room, which holds the SENDs of any one frame.
  static constexpr std::size_t kRoomMin = kFixedFrameSlotsMax * kFixedSlotBytes;
  static_assert(kRoomMin >= kSlotBytes && kFixedSlotBytes % kAlignment == 0);

  SendBuffers(std::shared_ptr<SendPool> pool, Owner& owner, std::uint32_t blocks_max)
      : pool_(std::move(pool)), owner_(owner), blocks_max_(blocks_max) {}

  ibv_sge scratch(std::uint32_t size) const { return pool_->scratch(size); }

  bool has_block() const { return next_ != nullptr; }
  bool start_block();
  // These need a current block.
  std::byte* next() const { return next_; }
  std::size_t room() const { return end_ - next_; }
  bool is_block_full() const { return room() < kRoomMin; }
  ibv_sge take_until_posted(std::uint32_t size) {
    const ibv_sge piece{reinterpret_cast<std::uintptr_t>(next_), size, key_};
    next_ += (size + kAlignment - 1) & ~(kAlignment - 1);
    return piece;
  }
  ibv_sge take(std::uint32_t size) {
    device_uses_block_ = true;
    return take_until_posted(size);
  }
  // Whether take() was called on it, so that it is not free as soon as its requests are posted.
  bool device_uses_block() const { return device_uses_block_; }
  void end_block(std::uint32_t end);  // The requests before `end` use it.
  void return_block();                // Nothing uses it.

  bool returns_block_at_flush() const { return returns_block_at_flush_; }
  bool is_keeper() const { return is_keeper_; }
  void stop_keeping();
  bool has_ended_blocks() const { return first_ended_ != nullptr; }
  void free_before(std::uint32_t end);

  void close();               // Asks for no more blocks, and leaves the current one alone.
  void leave(bool are_free);  // The last call.

 private:
  void on_granted(SendBlock& block) override;
  void use(SendBlock& block);
  SendBlock& detach_block();

  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  std::uint32_t key_ = 0;
  bool device_uses_block_ = false;
  bool returns_block_at_flush_ = false;
  bool is_keeper_ = false;
  SendBlock* first_ended_ = nullptr;
  SendBlock* last_ended_ = nullptr;
  SendBlock* block_ = nullptr;
  std::shared_ptr<SendPool> pool_;
  Owner& owner_;
  std::uint32_t ended_ = 0;
  std::uint32_t blocks_max_;
  BurstDetector borrowings_;
};

}  // namespace dts::transport::verbs
