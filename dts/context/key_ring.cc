#include "dts/context/key_ring.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/fd.h"
#include "base/log.h"
#include "base/out_of_memory.h"
#include "base/thread.h"

namespace dts::runtime {
namespace {

constexpr std::chrono::seconds kReloadInterval{1};
constexpr std::size_t kKeyFileBytesMax = 4096;

Result<Keys> read_keys(const std::string& file, int flags) {
  const Fd fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | flags));
  std::array<char, kKeyFileBytesMax + 1> text{};
  std::size_t size = 0;
  ssize_t got = fd ? 1 : -1;
  while (got > 0 && size < text.size()) {
    got = ::read(fd.get(), &text[size], text.size() - size);
    size += std::max<ssize_t>(got, 0);
  }
  if (got < 0) {
    Error error = error_from_errno("key_file: cannot read " + file, errno);
    if (error.code != Errc::kExhausted) error.code = Errc::kConfig;
    return error;
  }
  Result<Keys> keys = parse_keys({text.data(), size}, file);
  if (!keys || size <= kKeyFileBytesMax) return keys;
  return Error{Errc::kConfig, fmt::format("key_file: {} is over {} bytes", file, kKeyFileBytesMax)};
}

// The program may change its directory. Links are not resolved, since a rotation may replace one.
std::string name_for_reloading(const std::string& file) {
  std::error_code ignored;
  const bool names_descriptor = file.starts_with("/dev/fd/") || file.starts_with("/proc/");
  if (names_descriptor || !std::filesystem::is_regular_file(file, ignored)) return {};
  return std::filesystem::absolute(file, ignored);
}

}  // namespace

Result<std::unique_ptr<KeyRing>> KeyRing::load(const std::string& file) {
  Result<Keys> keys = read_keys(file, 0);
  if (!keys) return keys.error();
  return std::make_unique<KeyRing>(name_for_reloading(file), std::move(*keys));
}

KeyRing::KeyRing(std::string file, Keys keys)
    : file_(std::move(file)), state_(std::make_shared<State>(State{std::move(keys)})) {}

KeyRing::~KeyRing() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  stopped_.notify_all();
  if (thread_.joinable()) thread_.join();
}

Result<> KeyRing::watch() {
  const std::lock_guard lock(watch_mutex_);
  if (file_.empty() || thread_.joinable()) return {};
  reload();  // The context may be old, as in a child that was forked long after it was made.
  auto thread = start_thread("dts-keys", [this] {
    std::unique_lock own(mutex_);
    while (!stopped_.wait_for(own, kReloadInterval, [this] { return stopping_; })) {
      own.unlock();
      if_memory_allows([this] { reload(); });
      own.lock();
    }
  });
  if (!thread) return thread.error();
  thread_ = std::move(*thread);
  return {};
}

std::shared_ptr<const KeyRing::State> KeyRing::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void KeyRing::reload() {
  const std::shared_ptr<const State> old = state();
  const Result<Keys> keys = read_keys(file_, O_NONBLOCK);
  auto fresh =
      std::make_shared<State>(keys ? State{*keys} : State{old->keys, keys.error().message});
  if (fresh->keys == old->keys && fresh->problem == old->problem) return;
  if (keys) {
    log::warning("key_file: read {} again; connecting with key {:08x}, and accepting {} in all",
                 file_, key_id(keys->front()), keys->size());
  } else {
    log::warning("{}; keeping the keys in use", fresh->problem);
  }
  const std::lock_guard lock(mutex_);
  state_ = std::move(fresh);
}

}  // namespace dts::runtime
