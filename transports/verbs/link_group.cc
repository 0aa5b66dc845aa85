#include "transports/verbs/link_group.h"

#include <algorithm>
#include <utility>

namespace dts::transport::verbs {
namespace {

constexpr std::uint32_t kStartSlotsMax = kFixedWindow + 1;

// Windows grow while the group has fewer receives than this: enough for a few links with the
// largest window, or for most links with a small one.
constexpr std::uint32_t growth_limit(std::uint32_t links) { return 6 * links + 384; }
// Beyond that, every link can still start.
constexpr std::uint32_t receives_max(std::uint32_t links) {
  return growth_limit(links) + kStartSlotsMax * links;
}
constexpr std::uint32_t completions_max(std::uint32_t links) {
  return receives_max(links) + SendChain::kDepth * links;
}

// Each link may be filling one buffer. A group that misses this many more takes no new links, so
// that it ends with its last one and frees what it has lost.
constexpr std::uint32_t kLostReceivesMax = 128;

}  // namespace

Result<std::unique_ptr<LinkGroup>> LinkGroup::create(Reactor& reactor, Background& background,
                                                     const std::shared_ptr<Device>& device,
                                                     std::uint32_t links_max) {
  while (links_max > 1 && std::cmp_greater(completions_max(links_max), device->limits().max_cqe)) {
    --links_max;
  }
  // One slot is for the shared receive queue.
  auto completions = CompletionQueue::create(reactor, background, device, links_max + 1,
                                             completions_max(links_max));
  if (!completions) return completions.error();
  std::unique_ptr<LinkGroup> group(
      new LinkGroup(reactor, background, std::move(*completions), links_max));
  if (device->protocol().over_tcp) return group;
  auto shared = SharedReceiveQueue::create(group->completions(), background, group->receive_pool_,
                                           links_max, receives_max(links_max));
  if (!shared) return shared.error();
  group->shared_receives_ = std::move(*shared);
  return group;
}

LinkGroup::LinkGroup(Reactor& reactor, Background& background,
                     std::unique_ptr<CompletionQueue> completions, std::uint32_t links_max)
    : completions_(std::move(completions)),
      reactor_(reactor),
      background_(background),
      links_max_(links_max),
      receive_pool_(
          {reactor, background, completions_->device(), kBlockBytes, IBV_ACCESS_LOCAL_WRITE},
          receives_max(links_max), growth_limit(links_max)) {}

bool LinkGroup::has_room() const {
  return links() < links_max_ && completions_->has_slot() &&
         receive_pool_.has_room(kStartSlotsMax) &&
         (!shared_receives_ || shared_receives_->missing() < links_max_ + kLostReceivesMax);
}

Result<std::shared_ptr<SendPool>> LinkGroup::send_pool_for_link() {
  const std::shared_ptr<Device>& device = completions_->device();
  if (device->protocol().over_tcp) {
    return SendPool::create({reactor_, background_, device, kIwarpSendBlockBytes,
                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE});
  }
  if (send_pool_) return send_pool_;
  auto pool =
      SendPool::create({reactor_, background_, device, kBlockBytes, IBV_ACCESS_LOCAL_WRITE});
  if (pool) send_pool_ = *pool;
  return pool;
}

}  // namespace dts::transport::verbs
