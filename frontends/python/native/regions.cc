#include "frontends/python/native/regions.h"

#include <algorithm>

#include "base/bytes.h"

namespace dts::python {

RemoteSlice Regions::add(const View& view, std::optional<Rights> rights) {
  const Rights granted = rights.value_or(view.is_writable() ? Rights::kAll : Rights::kRead);
  if (!view.is_writable() && !allows(Rights::kRead, granted)) {
    refuse("the memory is read-only, so peers may only read it");
  }
  const Buffer memory(const_cast<std::byte*>(view.bytes().data()), view.bytes().size());
  Region region =
      without_gil([&] { return context_.register_region(memory, {.rights = granted}); }).value();
  const RemoteSlice whole = region.share();
  table_.emplace(memory.data(), std::make_shared<Entry>(Entry{view, std::move(region)}));
  bytes_max_ = std::max(bytes_max_, memory.size());
  return whole;
}

void Regions::remove(const RemoteSlice& whole) {
  const auto found = std::ranges::find_if(
      table_, [&](const auto& entry) { return entry.second->region.share() == whole; });
  if (found != table_.end()) remove(found);
}

void Regions::clear() {
  while (!table_.empty()) remove(table_.begin());
}

// It leaves the table first, since other threads run while it is revoked.
void Regions::remove(Table::iterator entry) {
  if (entry->second.use_count() > 1) refuse("a batch that has not finished is using the region");
  Table::node_type node = table_.extract(entry);
  const Error error = without_gil([&] { return node.mapped()->region.revoke(); });
  if (error.code == Errc::kOk) return;
  table_.insert(std::move(node));
  throw Exception(error);
}

ConstBuffer Regions::find(ConstBuffer bytes, Use& use) const {
  for (auto at = table_.lower_bound(bytes.data()); at != table_.end(); ++at) {
    const auto offset = static_cast<std::size_t>(bytes.data() - at->first);
    if (offset >= bytes_max_) break;
    if (!fits(offset, bytes.size(), at->second->view.bytes().size())) continue;
    use = at->second;
    return use->region.buffer(offset, bytes.size());
  }
  return bytes;
}

}  // namespace dts::python
