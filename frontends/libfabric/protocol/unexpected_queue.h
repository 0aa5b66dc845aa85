// The messages that have arrived before their receives.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <list>

#include "frontends/libfabric/protocol/matcher.h"

namespace dts::libfabric {

// Keeps them in the order of arrival, and also by source, so that a directed receive passes over no
// other peer's messages.
template <typename Message>
class UnexpectedQueue {
 public:
  struct Entry;
  using Position = typename std::list<Entry>::iterator;
  struct Entry {
    std::uint64_t tag;
    EndpointId source;
    Message message;
    typename std::list<Position>::iterator among_its_source;
    Position among_all;
  };

  void add(std::uint64_t tag, EndpointId source, Message message) {
    std::list<Position>& of_source = by_source_[source];
    std::list<Position> link(1);  // Made first, so that running out of memory changes nothing.
    const Position added = all_.insert(all_.end(), {tag, source, std::move(message), link.begin()});
    link.front() = added->among_all = added;
    of_source.splice(of_source.end(), link);
  }

  // The oldest that matches, which stays until take().
  Entry* find(const Pattern& pattern) {
    if (all_.empty()) return nullptr;
    if (pattern.source == kAnySource) {
      for (Entry& entry : all_) {
        if (pattern.matches(entry.tag, entry.source)) return &entry;
      }
    } else if (const auto found = by_source_.find(pattern.source); found != by_source_.end()) {
      for (const Position entry : found->second) {
        if (pattern.matches(entry->tag, entry->source)) return &*entry;
      }
    }
    return nullptr;
  }

  Message take(Entry& entry) {
    Message message = std::move(entry.message);
    by_source_.at(entry.source).erase(entry.among_its_source);
    all_.erase(entry.among_all);
    return message;
  }

 private:
  std::list<Entry> all_;
  boost::unordered_flat_map<EndpointId, std::list<Position>> by_source_;
};

}  // namespace dts::libfabric
