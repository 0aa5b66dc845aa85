#include "transports/verbs/connect.h"

#include <utility>

#include "transports/verbs/iwarp_link.h"
#include "transports/verbs/roce_link.h"

namespace dts::transport::verbs {

Result<std::unique_ptr<RcLink>> make_rc_link(VerbsWorker& verbs_worker, const Port& port,
                                             CmId& id) {
  const auto group = verbs_worker.group_for(port.device);
  if (!group) return group.error();
  const bool over_tcp = port.device->protocol().over_tcp;
  // A full window takes two blocks, and should not be had at the cost of the two to send from.
  const bool is_among_few = verbs_worker.links_on(*port.device) < WindowLimits::kFewLinks &&
                            BlockSource::has_spare_memlock(4 * kBlockBytes);
  const auto limits = WindowLimits::of(port.device->port_gbps(port.number), is_among_few, over_tcp);
  // A shortage of locked memory shows now, before the peer has set anything aside.
  if (auto pinned = (*group)->receive_pool().provide(limits.resting + 1); !pinned) {
    return pinned.error();
  }
  auto send_pool = (*group)->send_pool_for_link();
  if (!send_pool) return send_pool.error();
  auto pair = QueuePair::create(port.device, *id, *(*group)->completions().get(),
                                RcQueues::shape(**group, limits, port.inline_limit));
  if (!pair) return pair.error();
  RcLink::Parts parts{**group, std::move(*pair), std::move(*send_pool), limits};
  std::unique_ptr<RcLink> link;
  if (over_tcp) {
    link = std::make_unique<IwarpLink>(verbs_worker, port, std::move(parts));
  } else {
    link = std::make_unique<RoceLink>(verbs_worker, port, std::move(parts));
  }
  link->pair().adopt(std::move(id));
  return link;
}

}  // namespace dts::transport::verbs
