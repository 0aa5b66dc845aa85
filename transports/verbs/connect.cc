#include "transports/verbs/connect.h"

#include <utility>

#include "transports/verbs/iwarp_link.h"
#include "transports/verbs/roce_link.h"

namespace dts::transport::verbs {

Result<std::unique_ptr<RcLink>> make_rc_link(VerbsWorker& verbs_worker, const Port& port,
                                             CmId& id) {
  const auto queue = verbs_worker.queue_for(port.device, RcQueues::kCompletionsMax);
  if (!queue) return queue.error();
  auto pair =
      QueuePair::create(port.device, *id, *(*queue)->get(), RcQueues::shape(port.inline_limit));
  if (!pair) return pair.error();
  std::unique_ptr<RcLink> link;
  if (port.device->protocol().over_tcp) {
    link = std::make_unique<IwarpLink>(verbs_worker, port, **queue, std::move(*pair));
  } else {
    link = std::make_unique<RoceLink>(verbs_worker, port, **queue, std::move(*pair));
  }
  link->pair().adopt(std::move(id));
  return link;
}

}  // namespace dts::transport::verbs
