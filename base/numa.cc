#include "base/numa.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>

namespace dts {

int numa_node_of_memory(const void* address) {
  int node = -1;
  syscall(SYS_get_mempolicy, &node, nullptr, 0, address, MPOL_F_NODE | MPOL_F_ADDR);
  return node;
}

int numa_node_of_device(const std::string& directory) {
  int node = -1;
  return std::ifstream(directory + "/numa_node") >> node ? node : -1;
}

}  // namespace dts
