#include "frontends/preload/helper/program_log.h"

#include <fcntl.h>
#include <spdlog/details/log_msg.h>
#include <spdlog/sinks/sink.h>
#include <sys/stat.h>
#include <syslog.h>

#include <atomic>

#include "base/fd.h"
#include "base/log.h"

namespace dts::preload {

class ProgramLog::Sink final : public spdlog::sinks::sink {
 public:
  Sink() : place_(open("/proc/self/fd/2", O_PATH | O_CLOEXEC)) {
    struct stat status {};
    is_file_ = fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    // Otherwise the program's next write would overwrite the helper's lines. make does the same.
    if (is_file_) fcntl(STDERR_FILENO, F_SETFL, fcntl(STDERR_FILENO, F_GETFL) | O_APPEND);
  }

  void log(const spdlog::details::log_msg& message) override {
    const std::string line = "dts: " + std::string(message.payload.data(), message.payload.size());
    const std::string path = "/proc/self/fd/" + std::to_string(place_.get());
    const Fd file(has_launcher || is_file_
                      ? open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                      : -1);
    if (file && write(file.get(), (line + '\n').data(), line.size() + 1) > 0) return;
    syslog(LOG_USER | (message.level == spdlog::level::warn ? LOG_WARNING : LOG_INFO), "%s",
           line.c_str());
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

  std::atomic<bool> has_launcher = true;  // The worker's background threads log too.

 private:
  Fd place_;
  bool is_file_ = false;
};

ProgramLog::ProgramLog() : sink_(std::make_shared<Sink>()) {
  dup2(STDIN_FILENO, STDERR_FILENO);
  log::set_logger(log::make_logger(sink_));
}

void ProgramLog::on_launcher_ended() { sink_->has_launcher = false; }

}  // namespace dts::preload
