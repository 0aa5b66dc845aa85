#include "base/thread.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>

namespace dts {
namespace {

// The kernel's line of flags for the mapping that holds `place`.
std::string mapping_flags(const void* place) {
  const auto wanted = reinterpret_cast<std::uintptr_t>(place);
  std::ifstream maps("/proc/self/smaps");
  bool is_inside = false;
  for (std::string line; std::getline(maps, line);) {
    if (is_inside && line.starts_with("VmFlags:")) return line;
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    if (std::istringstream(line) >> std::hex >> begin >> dash >> end && dash == '-') {
      is_inside = begin <= wanted && wanted < end;
    }
  }
  return {};
}

TEST(Thread, ItsStackGetsNoHugePages) {
  if (!std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled")) {
    GTEST_SKIP() << "the kernel has no transparent huge pages";
  }
  std::string flags;
  start_thread("test", [&] { flags = mapping_flags(__builtin_frame_address(0)); }).value().join();
  EXPECT_NE(flags.find(" nh"), std::string::npos) << flags;
}

}  // namespace
}  // namespace dts
