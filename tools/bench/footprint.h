// What this process holds, and what the kernel holds for the whole machine.
#pragma once

#include <dirent.h>
#include <malloc.h>

#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>

namespace dts::bench {

// Every field is in bytes, except `descriptors`, which is a count.
struct Footprint {
  static Footprint now() {
    const struct mallinfo2 heap = mallinfo2();
    return {
        .heap = static_cast<std::int64_t>(heap.uordblks + heap.hblkhd),
        .resident = read("/proc/self/status", "RssAnon:") + read("/proc/self/status", "RssShmem:"),
        .pinned = read("/proc/self/status", "VmPin:"),
        .kernel = read("/proc/meminfo", "Slab:") + read("/proc/meminfo", "VmallocUsed:"),
        .descriptors = count_descriptors(),
    };
  }

  std::int64_t heap = 0;
  std::int64_t resident = 0;
  std::int64_t pinned = 0;
  std::int64_t kernel = 0;
  std::int64_t descriptors = 0;

 private:
  static std::int64_t read(const char* path, const std::string& field) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with(field)) return std::stoll(line.substr(field.size())) * 1024;
    }
    throw std::runtime_error(path + (" has no " + field));
  }

  static std::int64_t count_descriptors() {
    DIR* const directory = opendir("/proc/self/fd");
    if (directory == nullptr) throw std::runtime_error("cannot list the descriptors");
    std::int64_t count = 0;
    while (readdir(directory) != nullptr) ++count;
    closedir(directory);
    return count - 3;  // Less ".", ".." and the descriptor of this listing.
  }
};

}  // namespace dts::bench
