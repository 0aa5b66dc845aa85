// Does a standard stream's blocking calls on a thread of their own, so that the worker is always
// polled. Files cannot be waited for, and O_NONBLOCK on a terminal would outlive this process.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "dts/error.h"

namespace dts::cli {

// Reads or writes one stream, a slot at a time. `dts pipe` owns one for each direction, and calls
// give() and take() from the worker's thread.
class StreamThread {
 public:
  // Yields the bytes moved, which are none at the end of the stream.
  using Transfer = std::function<Result<std::size_t>(ByteSpan)>;
  struct Done {
    std::size_t slot;
    Result<std::size_t> size;
  };

  static Result<std::size_t> read_input(ByteSpan into);
  // An empty `from` closes the stream.
  static Result<std::size_t> write_output(ByteSpan from);

  // The thread calls `on_done` after each job, and starts none after an end or an error.
  StreamThread(Transfer transfer, std::function<void()> on_done);
  ~StreamThread();  // Waits for the job in progress.

  void give(std::size_t slot, ByteSpan bytes);  // The caller's slots bound the queue.
  std::vector<Done> take();

 private:
  struct Job {
    std::size_t slot;
    ByteSpan bytes;
  };

  void loop(const Transfer& transfer, const std::function<void()>& on_done);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  std::vector<Done> done_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace dts::cli
