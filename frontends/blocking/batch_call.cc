#include "frontends/blocking/batch_call.h"

#include <algorithm>
#include <string>

#include "dts/batch.h"

namespace dts::blocking {
namespace {

using Kind = Operation::Kind;

// Returns what is wrong with the operation, or null. `first` and `closed` describe the earlier
// operations that are not receives.
const char* misuse_of(const Operation& operation, bool first, bool closed) {
  if (operation.kind > Kind::kClose) return "is of no known kind";
  if (!core::SgList::has_lone_buffer(operation) && !core::SgList().assign(operation)) {
    return "has a null buffer, over 32 buffers or over 1 GiB";
  }
  if (operation.has_notice && operation.kind != Kind::kWrite)
    return "has a notice, but is no write";
  if (operation.kind == Kind::kReceive) return nullptr;
  if (first && operation.linked) return "is linked, but has no operation before it";
  return closed ? "follows a close" : nullptr;
}

}  // namespace

Result<> BatchCall::check(std::span<const Operation> operations) {
  if (operations.size() > kBatchOperationsMax) {
    return Error{Errc::kInvalidArgument,
                 "submit: the batch has " + std::to_string(operations.size()) +
                     " operations, over the limit of " + std::to_string(kBatchOperationsMax)};
  }
  bool first = true;
  bool closed = false;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (const char* misuse = misuse_of(operations[i], first, closed)) {
      return Error{Errc::kInvalidArgument, "submit: operation " + std::to_string(i) + " " + misuse};
    }
    first &= operations[i].kind == Kind::kReceive;
    closed |= operations[i].kind == Kind::kClose;
  }
  return {};
}

BatchCall::BatchCall(ConnectionCalls& connection, std::span<const Operation> operations) {
  std::size_t list_size = 0;
  results_.reserve(operations.size());
  for (const Operation& operation : operations) {
    list_size += operation.list.size();
    results_.push_back(
        {operation.kind == Kind::kReceive ? Event::Kind::kMessage : Event::Kind::kDone,
         Errc::kNotApplied, connection.endpoint().id(), operation.id});
  }
  operations_.reserve(operations.size());
  lists_.reserve(list_size);
  const auto add_all = [&](bool receives) {
    const std::size_t begin = operations_.size();
    for (std::size_t i = 0; i < operations.size(); ++i) {
      if ((operations[i].kind == Kind::kReceive) != receives) continue;
      Operation& own = operations_.emplace_back(operations[i]).with_id(i);
      if (own.list.empty()) continue;
      own.list = {lists_.insert(lists_.end(), own.list.begin(), own.list.end()), own.list.size()};
    }
    return std::span(operations_).subspan(begin);
  };
  if (const auto part = add_all(false); !part.empty())
    others_.emplace(connection.operations(), part, results_);
  if (const auto part = add_all(true); !part.empty())
    receives_.emplace(connection.receives(), part, results_);
}

void BatchCall::begin() {
  // One more for this function, so that it finishes only after both parts have started.
  unfinished_ = 1 + (others_ ? 1 : 0) + (receives_ ? 1 : 0);
  if (receives_) receives_->start(*this);
  if (others_) others_->start(*this);
  on_finished();
}

void BatchCall::withdraw(progress::Lock& lock, Errc why) {
  given_up_for_ = why;
  ++unfinished_;
  if (receives_) receives_->give_up(lock, why);
  if (others_) others_->give_up(lock, why);
  on_finished();
}

void BatchCall::on_finished() {
  if (--unfinished_ == 0) finish(first_failure());
}

Error BatchCall::first_failure() const {
  if ((!others_ || !others_->failed()) && (!receives_ || !receives_->failed())) return {};
  const auto failed = std::ranges::find_if(
      results_, [](const Event& result) { return result.status != Errc::kOk; });
  const bool is_receive = failed != results_.end() ? failed->kind != Event::Kind::kDone
                                                   : receives_ && receives_->failed();
  const Error& error = is_receive ? receives_->error() : others_->error();
  if (error.code == given_up_for_) return make_error(error.code, "the batch was cancelled");
  return make_error(error.code, "operation ", std::to_string(failed - results_.begin()), ": ",
                    error.message);
}

}  // namespace dts::blocking
