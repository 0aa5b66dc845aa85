// The keys in a context's key_file, kept up to date.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "dts/context/secrets.h"

namespace dts::runtime {

// Reads the file again every second, on a thread of its own so that a slow file system stalls no
// worker. A file that has gone bad leaves the keys as they were. The context owns it, and any
// thread may call it.
class KeyRing {
 public:
  struct State {
    Keys keys;            // Never empty.
    std::string problem;  // Why the file does not hold these any longer.
  };

  static Result<std::unique_ptr<KeyRing>> load(const std::string& file);
  // With an empty `file`, the keys never change.
  KeyRing(std::string file, Keys keys);
  ~KeyRing();

  // Starts the thread, unless it runs. A file such as a pipe is not read again.
  Result<> watch();
  std::shared_ptr<const State> state() const;

 private:
  void reload();

  const std::string file_;
  std::mutex watch_mutex_;
  mutable std::mutex mutex_;
  std::condition_variable stopped_;
  bool stopping_ = false;
  std::shared_ptr<const State> state_;
  std::thread thread_;
};

}  // namespace dts::runtime
