// What some links of one worker on one device share.
#pragma once

#include <cstdint>
#include <memory>

#include "transports/verbs/completion_queue.h"
#include "transports/verbs/receive_pool.h"
#include "transports/verbs/send_chain.h"
#include "transports/verbs/send_pool.h"
#include "transports/verbs/shared_receive_queue.h"

namespace dts::transport::verbs {

// A completion queue, the buffers of its links, and a shared receive queue where that is safe.
// Queues cannot be resized everywhere, so a group has room for a fixed number of links. A
// VerbsWorker owns it, and only that worker's thread calls it.
//
// iWARP links share less. A SEND that finds no receive ends an iWARP connection, so on a shared
// queue one peer that overran its window could end the others. And a peer learns the key of the
// memory where a READ lands, with which it can write there, so each link has its own SendPool.
class LinkGroup {
 public:
  static constexpr std::size_t kIwarpSendBlockBytes = 36 << 10;

  // It has room for fewer links if the device's completion queues are too short.
  static Result<std::unique_ptr<LinkGroup>> create(Reactor& reactor, Background& background,
                                                   const std::shared_ptr<Device>& device,
                                                   std::uint32_t links_max);

  std::uint32_t links() const { return completions_->occupied() - (shared_receives_ ? 1 : 0); }
  std::uint32_t links_max() const { return links_max_; }
  bool has_room() const;

  CompletionQueue& completions() { return *completions_; }
  ReceivePool& receive_pool() { return receive_pool_; }
  SharedReceiveQueue* shared_receives() { return shared_receives_.get(); }  // May be null.
  SendChain& send_chain() { return send_chain_; }
  Result<std::shared_ptr<SendPool>> send_pool_for_link();

 private:
  LinkGroup(Reactor& reactor, Background& background, std::unique_ptr<CompletionQueue> completions,
            std::uint32_t links_max);

  std::unique_ptr<CompletionQueue> completions_;
  Reactor& reactor_;
  Background& background_;
  const std::uint32_t links_max_;
  ReceivePool receive_pool_;
  std::unique_ptr<SharedReceiveQueue> shared_receives_;
  std::shared_ptr<SendPool> send_pool_;
  SendChain send_chain_;
};

}  // namespace dts::transport::verbs
