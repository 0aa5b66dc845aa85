// What a process's workers share: the config, the devices and the regions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "dts/config.h"
#include "dts/error.h"
#include "dts/operation.h"
#include "dts/remote_slice.h"
#include "dts/rights.h"

namespace dts {

namespace runtime {
class ContextImpl;
struct ContextAccess;
}  // namespace runtime

// kRocm and kDmaBuf are not supported. Pinned host memory is kHost.
enum class MemoryKind : std::uint8_t { kHost, kCuda, kRocm, kDmaBuf };

struct RegionOptions {
  Rights rights = Rights::kAll;  // What peers that hold a slice of it may do.
  MemoryKind kind = MemoryKind::kHost;
  // Lets the NIC place bytes in any order, which is faster on some hosts. Writes that overlap still
  // land in order: the later one waits a round trip, and needs the target's worker to poll.
  bool relaxed_ordering = false;
};

// The application's memory, registered for RDMA. It stays the application's, and must stay mapped
// until revoke() has returned. Any thread may use a region, but revoking, moving or destroying it
// must not overlap another call on it.
class Region {
 public:
  Region() = default;
  Region(Region&& other) noexcept;
  Region& operator=(Region&& other) noexcept;
  ~Region();  // Revokes.

  // A part of the region for this end's own operations, cut short at the region's end. Good until
  // revoke().
  Buffer buffer(std::size_t offset = 0, std::size_t size = SIZE_MAX) const;
  // The whole region, for a peer's operations.
  RemoteSlice share() const { return slice_; }

  // Returns once no peer can touch the memory; later accesses fail with kRevoked. It needs neither
  // the peer nor a poll. This end's own operations on buffer() must have completed before.
  //
  // The code is kOk unless a faulty device has refused to let go. That is also logged. The region
  // can then be revoked again, and until that succeeds its memory must not be reused.
  Error revoke();
  // For a thread that must not stall, since revoke() waits for a device whose firmware hangs. This
  // waits 30 ms at most, and leaves the handle empty. dts drops `owner`, on any thread, once no
  // peer can touch the memory. `owner` must keep the memory, and must hold no handle of dts's.
  // If this region is all that keeps its context, destroying that waits for the device.
  void revoke_async(std::shared_ptr<void> owner);

 private:
  friend class Context;

  std::shared_ptr<runtime::ContextImpl> impl_;
  const transport::Memory* memory_ = nullptr;
  RemoteSlice slice_;
};

// A handle: copies share one context, which lives while any handle, worker or region does.
// Thread-safe. A forked child can use it only if it had no worker or engine before the fork.
class Context {
 public:
  static Result<Context> create(const Config& config);
  static Result<Context> create();  // With Config::from_environment().

  const Config& config() const;

  // Host memory must be mapped for reading, and for writing unless peers may only read. A region in
  // GPU memory takes no atomics. Memory that a NIC cannot pin, or has not pinned in good time,
  // still makes a working region, served by copying.
  Result<Region> register_region(Buffer memory, const RegionOptions& options = {}) const;
  // Checks that the memory is of that kind, and marks it so for this end's own operations. GPU
  // memory that is in no region needs this, and is then always staged. The result is good for as
  // long as the context lives.
  Result<Buffer> buffer(Buffer memory, MemoryKind kind) const;

 private:
  friend struct runtime::ContextAccess;
  explicit Context(std::shared_ptr<runtime::ContextImpl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<runtime::ContextImpl> impl_;
};

// Writes a new random key for `key_file`, readable only by its owner. Never replaces a file.
Result<> generate_key_file(const std::string& file);

}  // namespace dts
