#include "base/descriptor_passing.h"

#include <array>

#include "base/socket.h"

namespace dts {
namespace {

struct Rights {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kPassedMax * sizeof(int))> bytes{};
};

}  // namespace

bool send_with_descriptors(const Fd& socket, ByteView bytes, std::span<const int> descriptors) {
  iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  Rights rights;
  if (!descriptors.empty()) {
    message.msg_control = &rights;
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  return sendmsg(socket.get(), &message, MSG_NOSIGNAL) > 0;
}

long receive_with_descriptors(const Fd& socket, ByteSpan bytes, std::vector<Fd>& descriptors) {
  iovec part{bytes.data(), bytes.size()};
  Rights rights;
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  const long size = receive_packet(socket, message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
  const cmsghdr* header = size >= 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return size;
  for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header) + at, sizeof descriptor);
    descriptors.emplace_back(descriptor);
  }
  return size;
}

}  // namespace dts
