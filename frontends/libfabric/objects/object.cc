#include "frontends/libfabric/objects/object.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

namespace dts::libfabric {

int give_bytes(const void* bytes, std::size_t size, void* into, std::size_t* room) {
  const std::size_t given = into != nullptr ? std::min(size, *room) : 0;
  if (given != 0) std::memcpy(into, bytes, given);
  *room = size;
  return given == size ? 0 : -FI_ETOOSMALL;
}

const char* describe_error(int error, char* into, std::size_t room) {
  if (into == nullptr || room == 0) return fi_strerror(error);
  std::snprintf(into, room, "%s", fi_strerror(error));
  return into;
}

}  // namespace dts::libfabric
