// Sends the helper's log to the program's standard error, without holding that open.
#pragma once

#include <memory>

namespace dts::preload {

// A reader of the program's output must see its end when the program ends. So the helper keeps only
// the file's place (O_PATH), and opens it for each line. A line goes to syslog instead if that is
// not possible, as for systemd's journal, or if the file is a terminal or pipe that the program has
// left.
class ProgramLog {
 public:
  // Installs itself as the logger, and puts /dev/null under descriptor 2.
  ProgramLog();

  void on_launcher_ended();

 private:
  class Sink;
  std::shared_ptr<Sink> sink_;
};

}  // namespace dts::preload
