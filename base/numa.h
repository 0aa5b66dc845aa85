// Which NUMA node memory or a device is on. Each returns -1 if that is not known.
#pragma once

#include <string>

namespace dts {

int numa_node_of_memory(const void* address);
// `directory` is a PCI device's in sysfs.
int numa_node_of_device(const std::string& directory);

}  // namespace dts
