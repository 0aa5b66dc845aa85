// The buffers of one peer's messages.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "dts/context.h"
#include "frontends/preload/stream/frame.h"

namespace dts::preload {

// How many peers may have their buffers registered. Registering pins them, and the RDMA links
// need locked memory too.
struct PinBudget {
  bool has_room() const { return static_cast<std::size_t>(claims.use_count()) <= peers_max; }

  const Context& context;
  std::size_t peers_max = 0;
  std::shared_ptr<void> claims = std::make_shared<char>();  // Each pinned buffer holds a copy.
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
  struct Slots {
    std::shared_ptr<void> claim;
    std::array<std::byte, kBytes> bytes;
  };

  PinBudget& budget_;
  std::shared_ptr<Slots> slots_;
  std::vector<Memory> extra_slots_;
  std::vector<std::byte*> free_;
  std::optional<Region> region_;
};

}  // namespace dts::preload
