#include "frontends/preload/helper/caller.h"

#include <cerrno>

#include "base/descriptor_passing.h"
#include "dts/context/secrets.h"
#include "frontends/preload/helper/sockets.h"

namespace dts::preload {

Caller::Caller(Loop& loop, Fd socket, const control::Secret& secret)
    : socket_(std::move(socket)),
      secret_(secret),
      credentials_(get_option<ucred>(socket_, SOL_SOCKET, SO_PEERCRED)),
      watch_(loop.reactor(), [this](std::uint32_t) {
        readable_ = true;
        if (task_ != nullptr) task_->schedule();
      }) {
  hung_up_ = !watch_.start(socket_.get(), EPOLLIN | EPOLLET);
}

std::optional<Caller::Message> Caller::receive() {
  if (!readable_ || hung_up_) return std::nullopt;
  Message message;
  control::Request& request = message.request;
  const long size = receive_with_descriptors(
      socket_, std::as_writable_bytes(std::span(&request, 1)), message.descriptors);
  if (size < 0 && errno == EAGAIN) {
    readable_ = false;
    return std::nullopt;
  }
  hung_up_ = size != sizeof request || request.version != control::kVersion ||
             !runtime::same_bytes(std::as_bytes(std::span(request.secret)),
                                  std::as_bytes(std::span(secret_)));
  if (hung_up_) return std::nullopt;
  message.descriptors.resize(2);  // One that is missing is then merely not a socket.
  return message;
}

void Caller::send(ByteView bytes, const Fd& descriptor) {
  const int number = descriptor.get();
  send_with_descriptors(socket_, bytes, {&number, descriptor ? 1U : 0U});
}

}  // namespace dts::preload
