// This process's stats file: the mapped file, and the handing out of its rows.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "dts/admin/stats/layout.h"
#include "dts/admin/stats/user_totals.h"
#include "dts/error.h"

namespace dts::stats {

// A file of shared memory that `dts stat` reads. The process's writers share it, and it lasts until
// the process exits. Any thread may call, but only the thread that took a row may write that row.
// In a forked child, the parent's stats file ignores every call.
class StatsFile {
 public:
  // The process's stats file, created in run_directory() on first use. The file stays where it is
  // even if run_directory() would now give another directory, so that readers find the process
  // once.
  static Result<std::shared_ptr<StatsFile>> of_process();

  StatsFile(std::string directory, Fd file);
  ~StatsFile();

  // The process's control sockets go here too, and are removed with the stats file.
  const std::string& directory() const { return directory_; }

  // Empty if the stats file is at its limit or its file system is full.
  std::optional<std::uint32_t> take_row();
  void give_back(std::uint32_t row);

  void write(std::uint32_t row, const layout::Record& record);
  // Changes Record::at alone, in one store, so a process stopped at any moment still shows it.
  void stamp(std::uint32_t row, std::int64_t at);
  // These three also add to the user's totals.
  void add(const Totals& growth);
  void add_stall(Duration stall);
  void add_bytes(std::string_view path, std::uint64_t bytes);
  void set_keys(const KeyStatus& keys);
  // For the socket shim's helper.
  void set_program(pid_t program);

 private:
  Result<> start();
  Result<> grow();
  Result<> map_user_totals();
  layout::Row& row_at(std::uint32_t row);

  static void retire();
  static void after_fork_in_child();

  const std::string directory_;
  Fd file_;
  std::byte* memory_ = nullptr;  // Mapped at its largest, so that it never moves.
  UserTotals* user_totals_ = nullptr;
  std::uint32_t rows_ = 0;
  std::vector<std::uint32_t> free_rows_;
};

}  // namespace dts::stats
