// Finds the oldest posted receive that a message matches.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <list>
#include <vector>

#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {

inline constexpr EndpointId kAnySource = 0;

// What a receive takes.
struct Pattern {
  bool matches(std::uint64_t its_tag, EndpointId its_source) const {
    return ((its_tag ^ tag) & ~ignore) == 0 && (source == kAnySource || source == its_source);
  }

  std::uint64_t tag = 0;
  std::uint64_t ignore = 0;
  EndpointId source = kAnySource;
};

// Receives are hashed by tag and source, in one table for each ignore mask. MPI uses two or three
// masks, so the time does not depend on how many receives are posted.
template <typename Receive>
class Matcher {
 public:
  struct Entry {
    Pattern pattern;
    std::uint64_t order;
    Receive receive;
  };

  std::size_t size() const { return size_; }

  void add(const Pattern& pattern, Receive receive) {
    table_for(pattern.ignore)[key_of(pattern)].push_back({pattern, ++added_, std::move(receive)});
    ++size_;
  }

  // The entry stays until take().
  Entry* find(std::uint64_t tag, EndpointId source) {
    Entry* oldest = nullptr;
    for (auto& [ignore, table] : tables_) {
      if (table.empty()) continue;
      for (const EndpointId from : {source, kAnySource}) {
        const auto found = table.find({tag & ~ignore, from});
        if (found == table.end()) continue;
        Entry& first = found->second.front();
        if (oldest == nullptr || first.order < oldest->order) oldest = &first;
      }
    }
    return oldest;
  }
  // Removes what find() has just returned.
  Receive take(Entry& entry) {
    Receive receive = std::move(entry.receive);
    Table& table = table_for(entry.pattern.ignore);
    const auto found = table.find(key_of(entry.pattern));
    found->second.pop_front();
    if (found->second.empty()) table.erase(found);
    --size_;
    return receive;
  }

  // Removes the entries that `is_chosen`, and returns them oldest first.
  std::list<Entry> take_if(auto is_chosen) {
    std::list<Entry> taken;
    for (auto& [ignore, table] : tables_) {
      for (auto& [key, queue] : table) {
        for (auto at = queue.begin(); at != queue.end();) {
          if (const auto entry = at++; is_chosen(*entry)) taken.splice(taken.end(), queue, entry);
        }
      }
      erase_if(table, [](const auto& slot) { return slot.second.empty(); });
    }
    size_ -= taken.size();
    taken.sort([](const Entry& a, const Entry& b) { return a.order < b.order; });
    return taken;
  }

 private:
  using Key = std::pair<std::uint64_t, EndpointId>;
  using Table = boost::unordered_flat_map<Key, std::list<Entry>>;

  static Key key_of(const Pattern& pattern) {
    return {pattern.tag & ~pattern.ignore, pattern.source};
  }
  Table& table_for(std::uint64_t ignore) {
    for (auto& [its_ignore, table] : tables_) {
      if (its_ignore == ignore) return table;
    }
    std::erase_if(tables_, [](const auto& entry) { return entry.second.empty(); });
    return tables_.emplace_back(ignore, Table()).second;
  }

  std::vector<std::pair<std::uint64_t, Table>> tables_;
  std::uint64_t added_ = 0;
  std::size_t size_ = 0;
};

}  // namespace dts::libfabric
