// An engine's registered memory.
#pragma once

#include <map>

#include "dts/context.h"
#include "frontends/python/native/view.h"

namespace dts::python {

// Finds the region that holds an operation's bytes, so that any array within one moves with no
// copy. Every call needs the GIL.
class Regions {
 public:
  struct Entry {
    View view;  // Outlives the region.
    Region region;
  };
  // An operation holds this until it has completed.
  using Use = std::shared_ptr<const Entry>;

  explicit Regions(Context context) : context_(std::move(context)) {}

  // The region stays until remove(). Without `rights`, peers may do all that the memory allows.
  RemoteSlice add(const View& view, std::optional<Rights> rights);
  // Does nothing if it has been removed. Throws if an operation is using it.
  void remove(const RemoteSlice& whole);
  void clear();

  // Sets `use` if the result is part of a region.
  ConstBuffer find(ConstBuffer bytes, Use& use) const;

 private:
  // By the first byte, from the highest address down.
  using Table = std::multimap<const std::byte*, std::shared_ptr<Entry>, std::greater<>>;

  void remove(Table::iterator entry);

  Context context_;
  Table table_;
  std::size_t bytes_max_ = 0;  // No region is larger.
};

}  // namespace dts::python
