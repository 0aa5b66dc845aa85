#include "tools/cli/drill/fleet/wire.h"

#include <fcntl.h>

#include <cerrno>

#include "base/text.h"

namespace dts::drill::wire {
namespace {

constexpr std::string_view kMark = "dts-drill/";
constexpr std::string_view kVersion = "1";
constexpr std::size_t kLineBytesMax = std::size_t{16} << 20;
// A host that floods its output must not delay the heartbeats to the other hosts.
constexpr int kReadsPerExchangeMax = 4;

std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool escaped = text[at] == '\\' && at + 1 < text.size();
    if (escaped) ++at;
    plain += escaped && text[at] == 'n' ? '\n' : text[at];
  }
  return plain;
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  return word;
}

// Empty unless the line is a message.
std::string_view take_version(std::string_view& line) {
  if (!line.starts_with(kMark)) return {};
  std::string_view rest = line.substr(kMark.size());
  const std::string_view version = take_word(rest);
  if (version.empty() || version.find_first_not_of("0123456789") != version.npos) return {};
  line = rest;
  return version;
}

}  // namespace

Channel::Channel(Fd input, Fd output) : input_(std::move(input)), output_(std::move(output)) {
  for (const int fd : {input_.get(), output_.get()}) {
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
  }
}

void Channel::send(std::string_view kind, std::string_view text) {
  if (!output_) return;
  // The leading line break ends any login output that lacks one.
  unsent_.append("\n").append(kMark).append(kVersion).append(" ").append(kind).append(" ");
  for (const char letter : text) {
    if (letter == '\n' || letter == '\\') unsent_ += '\\';
    unsent_ += letter == '\n' ? 'n' : letter;
  }
  unsent_ += '\n';
}

void Channel::close_output() {
  output_.reset();
  unsent_.clear();
}

void Channel::flush() {
  if (is_flushed() && Clock::now() >= heartbeat_due_at_) {
    send(kHeartbeat);
    heartbeat_due_at_ = Clock::now() + kHeartbeatInterval;
  }
  if (is_flushed()) return;
  const ssize_t size = write(output_.get(), unsent_.data(), unsent_.size());
  if (size >= 0) {
    unsent_.erase(0, static_cast<std::size_t>(size));
  } else if (errno != EAGAIN && errno != EINTR) {
    close_output();
  }
}

Result<std::vector<Message>> Channel::exchange(
    const std::function<void(std::string_view)>& on_noise) {
  flush();
  std::vector<Message> messages;
  const auto fail = [&](const std::string& cause) {
    input_.reset();
    return Error{Errc::kProtocol, cause};
  };
  for (int reads = 0; input_ && reads < kReadsPerExchangeMax; ++reads) {
    std::array<char, 1 << 16> buffer;
    const ssize_t size = read(input_.get(), buffer.data(), buffer.size());
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (size <= 0) {
      input_.reset();
      break;
    }
    for (const char letter : std::string_view(buffer.data(), static_cast<std::size_t>(size))) {
      if (letter != '\n') {
        line_ += letter;
        continue;
      }
      std::string_view line = line_;
      if (const std::string_view version = take_version(line); version == kVersion) {
        const std::string_view kind = take_word(line);
        messages.push_back({std::string(kind), unescaped(line)});
      } else if (!version.empty()) {
        return fail("its dts speaks version " + config::excerpt(version) +
                    " of the drill protocol, and this one speaks " + std::string(kVersion));
      } else if (!line.empty()) {
        on_noise(line);
      }
      line_.clear();
    }
    if (line_.size() > kLineBytesMax) return fail("it sent a line of over 16 MiB");
  }
  return messages;
}

std::array<pollfd, 2> Channel::interest() const {
  return {pollfd{.fd = input_.get(), .events = POLLIN},
          pollfd{.fd = is_flushed() ? -1 : output_.get(), .events = POLLOUT}};
}

}  // namespace dts::drill::wire
