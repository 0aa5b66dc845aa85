// The buffers of one peer's messages.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "dts/context.h"
#include "frontends/preload/stream/frame.h"

namespace dts::preload {

// How many more peers may have their buffers registered. Registering pins them, and the RDMA links
// need locked memory too.
struct PinBudget {
  const Context& context;
  std::size_t peers_left = 0;
};

// Slots of kMessageBytesMax. Only the pages that messages have reached take memory, until pin().
class MessageMemory {
 public:
  static constexpr std::size_t kSendSlots = 5;
  static constexpr std::size_t kReceiveSlots = 8;
  static constexpr std::size_t kBytes = (kSendSlots + kReceiveSlots) * kMessageBytesMax;

  explicit MessageMemory(PinBudget& budget);
  ~MessageMemory();

  // Lets RDMA move messages with no copy, if the budget allows.
  void pin();

  Buffer receive_slot(std::size_t index) const;
  // If every send slot is in use, this allocates one more.
  std::byte* take_send_slot();
  void give_back(std::byte* slot) { free_.push_back(slot); }
  Buffer buffer_of(std::byte* slot, std::size_t size) const;

 private:
  using Memory = std::unique_ptr<std::byte[]>;

  PinBudget& budget_;
  Memory slots_;
  std::vector<Memory> extra_slots_;
  std::vector<std::byte*> free_;
  std::optional<Region> region_;
};

}  // namespace dts::preload
