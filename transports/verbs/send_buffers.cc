#include "transports/verbs/send_buffers.h"

#include <utility>

namespace dts::transport::verbs {

bool SendBuffers::start_block() {
  if (ended_ >= blocks_max_) return false;
  SendBlock* const block = pool_->take(*this);
  if (block == nullptr) return false;
  if (!is_keeper_ && borrowings_.note(pool_->now()) && pool_->add_keeper()) {
    is_keeper_ = true;
    owner_.on_block_kept();
  }
  use(*block);
  return true;
}

void SendBuffers::on_granted(SendBlock& block) {
  use(block);
  owner_.on_block_granted();
}

void SendBuffers::use(SendBlock& block) {
  block_ = &block;
  next_ = block.memory->pages.get();
  end_ = next_ + pool_->block_bytes();
  key_ = block.memory->region->lkey;
  returns_block_at_flush_ = !is_keeper_;
  owner_.on_block_changed();
}

SendBlock& SendBuffers::detach_block() {
  next_ = end_ = nullptr;
  device_uses_block_ = returns_block_at_flush_ = false;
  owner_.on_block_changed();
  return *std::exchange(block_, nullptr);
}

void SendBuffers::end_block(std::uint32_t end) {
  SendBlock& block = detach_block();
  block.end = end;
  block.next = nullptr;
  (has_ended_blocks() ? last_ended_->next : first_ended_) = &block;
  last_ended_ = &block;
  ++ended_;
}

void SendBuffers::return_block() { pool_->give_back(detach_block()); }

void SendBuffers::stop_keeping() {
  if (std::exchange(is_keeper_, false)) pool_->remove_keeper();
  returns_block_at_flush_ = has_block();
}

void SendBuffers::free_before(std::uint32_t end) {
  while (has_ended_blocks() && static_cast<std::int32_t>(end - first_ended_->end) >= 0) {
    --ended_;
    pool_->give_back(*std::exchange(first_ended_, first_ended_->next));
  }
}

void SendBuffers::close() {
  if (pool_) pool_->stop_waiting(*this);
  returns_block_at_flush_ = false;
}

void SendBuffers::leave(bool are_free) {
  close();
  if (has_block()) end_block(0);
  stop_keeping();
  while (has_ended_blocks()) {
    SendBlock& block = *std::exchange(first_ended_, first_ended_->next);
    are_free ? pool_->give_back(block) : pool_->abandon();
  }
  pool_.reset();
}

}  // namespace dts::transport::verbs
