// A session's links, from their joining until they are fenced.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "dts/core/session_link.h"

namespace dts::core {

// Holds at most one link that is up for each path, and the links that are still being fenced. A
// fence stops a link so that no late packet of it can touch memory; it may take a device some time.
// A Session owns this, on its worker's thread.
class LinkSet {
 public:
  void set_path_count(std::size_t count) { up_.resize(count); }
  std::size_t path_count() const { return up_.size(); }

  // Call it before each add(), so that fencing every link needs no memory.
  void reserve() { fencing_.reserve(fencing_.size() + up_.size() + 1); }
  // Its path must have no link that is up.
  SessionLink& add(std::unique_ptr<SessionLink> link) {
    const PathIndex path = link->index;
    return *(up_[path] = std::move(link));
  }

  // The path's link, or null while the path is down.
  SessionLink* find(PathIndex path) const { return up_[path].get(); }
  // The same, if a new epoch may use it. `path` may come from the peer.
  SessionLink* find_clean(PathIndex path) const {
    SessionLink* link = path < up_.size() ? find(path) : nullptr;
    return link != nullptr && !link->used && !link->failure ? link : nullptr;
  }
  // For each link that is up. `visit` may fence it.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& link : up_) {
      if (link) visit(*link);
    }
  }

  // Whether `holds` is true of any link, up or not.
  template <typename Holds>
  bool any_of(Holds holds) const {
    const auto test = [&](const auto& link) { return link && holds(*link); };
    return std::ranges::any_of(up_, test) || std::ranges::any_of(fencing_, test);
  }

  // The link of the present epoch, if it is still up.
  SessionLink* active() const { return active_; }
  void set_active(SessionLink& link) { active_ = &link; }
  // The last link that carried this end's data, until its fence is over.
  SessionLink* last_data_link() const { return last_data_link_; }
  void start_data_on_active() { last_data_link_ = active_; }

  void fence(SessionLink& link, transport::Link::FenceWhen when, const WaitLimit& limit) {
    if (&link == active_) active_ = nullptr;
    link.state = SessionLink::State::kFencing;
    link.fence_limit = limit;
    fencing_.push_back(std::move(up_[link.index]));
    link.wire->fence(when);
    if (link.caps.fences_at_once && when == transport::Link::FenceWhen::kNow) {
      link.state = SessionLink::State::kFenced;
    }
  }
  // Destroys each link whose fence has finished or run out of time, after `on_gone(link)`.
  template <typename OnGone>
  void reap(TimePoint now, OnGone on_gone) {
    std::erase_if(fencing_, [&](const auto& link) {
      const bool fenced = link->state == SessionLink::State::kFenced;
      if (!fenced && !link->fence_limit.has_run_out(now)) return false;
      on_gone(*link);
      if (!fenced) link->wire->give_up_fence();
      if (link.get() == last_data_link_) last_data_link_ = nullptr;
      return true;
    });
  }
  // Stops those links now, which may block, and makes the next reap() destroy them. The fence of
  // one that its device does not stop has run out of time.
  template <typename Which>
  void cut_fences_short(TimePoint now, Which which) {
    for (const auto& link : fencing_) {
      if (!which(*link)) continue;
      if (link->wire->finish_fence()) {
        link->state = SessionLink::State::kFenced;
      } else {
        link->fence_limit = {now, Duration()};
      }
    }
  }
  std::size_t count_fencing() const { return fencing_.size(); }
  bool is_fencing_used_link() const {
    return std::ranges::any_of(fencing_, [](const auto& link) { return link->used; });
  }
  // Whether any link that has failed will take time to fence.
  bool has_slow_fence_due() const {
    return std::ranges::any_of(
        up_, [](const auto& link) { return link && link->failure && !link->caps.fences_at_once; });
  }
  // When reap() must next be called, even with no report.
  TimePoint fence_deadline() const {
    TimePoint next = kNever;
    for (const auto& link : fencing_) next = std::min(next, link->fence_limit.next_check());
    return next;
  }

  // No data is taken from any link any more, not even the rest of a frame.
  void stop_receiving() {
    for (const auto* links : {&up_, &fencing_}) {
      for (const auto& link : *links) {
        if (link) link->receiving = link->in_payload = false;
      }
    }
  }

 private:
  std::vector<std::unique_ptr<SessionLink>> up_;  // By path.
  std::vector<std::unique_ptr<SessionLink>> fencing_;
  SessionLink* active_ = nullptr;
  SessionLink* last_data_link_ = nullptr;
};

}  // namespace dts::core
