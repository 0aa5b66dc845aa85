#include "frontends/preload/helper/message_memory.h"

namespace dts::preload {

MessageMemory::MessageMemory(PinBudget& budget)
    : budget_(budget), slots_(std::make_shared_for_overwrite<Slots>()) {
  for (std::size_t slot = 0; slot < kSendSlots; ++slot) {
    free_.push_back(&slots_->bytes[(kReceiveSlots + slot) * kMessageBytesMax]);
  }
}

MessageMemory::~MessageMemory() {
  if (region_) region_->revoke_async(std::move(slots_));
}

// The region is this peer's alone, since a peer that sends a long message learns its key.
void MessageMemory::pin() {
  if (region_ || !budget_.has_room()) return;
  auto region = budget_.context.register_region(slots_->bytes, {.rights = Rights::kWrite});
  if (!region) return;
  region_ = std::move(*region);
  slots_->claim = budget_.claims;
}

Buffer MessageMemory::receive_slot(std::size_t index) const {
  return buffer_of(&slots_->bytes[index * kMessageBytesMax], kMessageBytesMax);
}

std::byte* MessageMemory::take_send_slot() {
  if (free_.empty()) {
    return extra_slots_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(kMessageBytesMax))
        .get();
  }
  std::byte* slot = free_.back();
  free_.pop_back();
  return slot;
}

Buffer MessageMemory::buffer_of(std::byte* slot, std::size_t size) const {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(slot) -
                                reinterpret_cast<std::uintptr_t>(slots_->bytes.data());
  return region_ && offset < kBytes ? region_->buffer(offset, size) : Buffer(slot, size);
}

}  // namespace dts::preload
