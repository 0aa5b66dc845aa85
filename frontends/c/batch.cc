// The batches of dts/c.h.
#include <vector>

#include "frontends/c/handles.h"

using namespace dts::c;

namespace {

using dts::Operation;

Operation plain_operation_of(const dts_operation& given) {
  const auto local = [&] { return buffer_of(given.local, given.data, given.size); };
  const auto remote = [&] { return decode(given.remote).cut(given.remote_offset); };
  switch (given.kind) {
    case DTS_OP_SEND:
      return Operation::send(local());
    case DTS_OP_RECEIVE:
      return Operation::receive(local());
    case DTS_OP_WRITE:
      return Operation::write(local(), remote());
    case DTS_OP_READ:
      return Operation::read(local(), remote());
    case DTS_OP_FETCH_ADD:
      return Operation::fetch_add(remote(), given.operand);
    case DTS_OP_COMPARE_SWAP:
      return Operation::compare_swap(remote(), given.expected, given.operand);
    case DTS_OP_FLUSH:
      return Operation::flush();
    case DTS_OP_CLOSE:
      return Operation::close();
    default:
      refuse("kind is no DTS_OP_*");
  }
}

Operation operation_of(const dts_operation& given) {
  Operation operation = plain_operation_of(given);
  if (given.flags > (DTS_FLAG_FENCE | DTS_FLAG_LINKED | DTS_FLAG_NOTICE))
    refuse("flags has a bit that is no DTS_FLAG_*");
  operation.fence = (given.flags & DTS_FLAG_FENCE) != 0;
  operation.linked = (given.flags & DTS_FLAG_LINKED) != 0;
  if ((given.flags & DTS_FLAG_NOTICE) != 0) {
    if (given.operand > UINT32_MAX) refuse("the notice has over 32 bits");
    operation.with_notice(static_cast<std::uint32_t>(given.operand));
  }
  return operation;
}

// The array's stride is the caller's sizeof, which may be that of a later version.
std::vector<Operation> operations_of(const dts_operation* first, std::size_t count) {
  if (count > dts::kBatchOperationsMax) {
    refuse("the batch has " + std::to_string(count) + " operations, over the limit of " +
           std::to_string(dts::kBatchOperationsMax));
  }
  std::vector<Operation> operations;
  operations.reserve(count);
  const auto* next =
      reinterpret_cast<const std::byte*>(count != 0 ? need(first, "operations") : first);
  for (; operations.size() < count; next += first->struct_size) try {
      const dts_operation& given = read_sized(reinterpret_cast<const dts_operation*>(next), "it");
      if (given.struct_size != first->struct_size)
        refuse("its struct_size differs from the first's");
      operations.push_back(operation_of(given));
    } catch (const dts::Exception& failure) {
      throw dts::Exception({failure.code(), "operation " + std::to_string(operations.size()) +
                                                ": " + failure.what()});
    }
  return operations;
}

dts::Batch& batch_of(dts_batch* handle) { return need(handle, "batch")->batch; }

}  // namespace

int dts_submit(dts_connection* connection, const dts_operation* operations, size_t count,
               dts_batch** batch) {
  return create(batch,
                [&] { return connection_of(connection).submit(operations_of(operations, count)); });
}

int dts_batch_test(dts_batch* batch) { return batch == nullptr || batch->batch.test() ? 1 : 0; }

int dts_batch_wait(dts_batch* batch, int64_t timeout_ms) {
  return guard([&] { batch_of(batch).wait(timeout_of(timeout_ms)).value(); });
}

int dts_batch_wait_any(dts_batch* const* batches, size_t count, int64_t timeout_ms, size_t* index) {
  return guard([&] {
    need(index, "index");
    std::vector<dts::Batch*> all;
    for (dts_batch* handle : std::span(need(batches, "batches"), count)) {
      all.push_back(handle != nullptr ? &handle->batch : nullptr);
    }
    *index = dts::Batch::wait_any(all, timeout_of(timeout_ms)).value();
  });
}

int dts_batch_fd(dts_batch* batch, int* fd) {
  return guard([&] { *need(fd, "fd") = batch_of(batch).fd().value(); });
}

int dts_batch_result(const dts_batch* batch, size_t index, dts_result* result) {
  return guard([&] {
    dts_result& out = need_sized(result, "result");
    const std::span<const dts::Event> events = need(batch, "batch")->batch.results();
    if (index >= events.size()) refuse("the batch has not finished, or has no such operation");
    const dts::Event& event = events[index];
    const unsigned flags = event.kind == dts::Event::Kind::kNotice ? DTS_FLAG_NOTICE : 0;
    out = {out.struct_size, static_cast<int>(event.status), flags, event.size, event.value};
  });
}

int dts_batch_cancel(dts_batch* batch) {
  return guard([&] { batch_of(batch).cancel(); });
}

void dts_batch_destroy(dts_batch* batch) { delete batch; }
