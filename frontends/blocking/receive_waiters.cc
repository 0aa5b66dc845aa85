#include "frontends/blocking/receive_waiters.h"

namespace dts::blocking {

void ReceiveWaiters::receive(ReceiveOptions options, Deadline deadline, Callback<Message> done) {
  waiters_.push(std::move(done), deadline, "timed out; nothing is lost", options);
  serve();
}

void ReceiveWaiters::on_event(const Event& event) {
  std::shared_ptr<std::byte[]> bytes = std::move(receive_buffer_);
  next_size_ = event.size;
  if (event.status == Errc::kOk) {
    held_ = Message();
    if (event.kind == Event::Kind::kNotice) {
      held_->notice_ = static_cast<std::uint32_t>(event.value);
    } else {
      held_->data_ = std::move(bytes);
      held_->size_ = event.size;
    }
  } else if (event.status != Errc::kTooSmall) {
    exhausted_ = true;
  }
  serve();
}

void ReceiveWaiters::end(Error why) {
  end_ = std::move(why);
  serve();
}

void ReceiveWaiters::serve() {
  while (!waiters_.empty()) {
    const auto [bytes_max, skip_empty] = waiters_.front().options;
    if (end_ && !held_) {
      waiters_.fail_all(*end_);
    } else if (next_size_ > bytes_max) {
      waiters_.pop().done(make_error(Errc::kTooSmall, "the next message has ",
                                     std::to_string(*next_size_), " bytes, over the limit of ",
                                     std::to_string(bytes_max)));
    } else if (held_) {
      next_size_.reset();
      Message message = *std::exchange(held_, std::nullopt);
      if (!skip_empty || !message.bytes().empty()) waiters_.pop().done(std::move(message));
    } else if (receive_buffer_ || exhausted_) {
      return;
    } else if (const Result<> posted = post(); !posted) {
      waiters_.pop().done(copy_error(posted.error()));
    }
  }
}

Result<> ReceiveWaiters::post() {
  const std::size_t size = next_size_.value_or(kGuessBytes);
  auto bytes = allocate(size);
  if (!bytes) return copy_error(bytes.error());
  // A lone receive never finds the connection full.
  const auto taken = worker_.post(connection_, Operation::receive(Buffer(bytes->get(), size)));
  if (taken.code() == Errc::kExhausted) return copy_error(taken.error());
  exhausted_ = !taken;
  if (!exhausted_) receive_buffer_ = std::move(*bytes);
  return {};
}

}  // namespace dts::blocking
