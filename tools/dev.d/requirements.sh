# shellcheck shell=bash
# What dts needs of a system on which nothing is installed for the user.

# Each line has a header, and what provides it.
libraries='infiniband/verbs.h libibverbs (rdma-core)
rdma/rdma_cma.h librdmacm (rdma-core)
netlink/route/link.h libnl-route-3
sodium.h libsodium
openssl/core_names.h OpenSSL 3
fmt/format.h fmt 9 or later
spdlog/spdlog.h spdlog
yaml-cpp/yaml.h yaml-cpp
boost/url.hpp Boost 1.81 or later, with JSON and Program Options
rdma/fabric.h libfabric
gtest/gtest.h GoogleTest'

missing_for_build() {
  local header name
  command -v bazel >/dev/null || echo "Bazel 4.2 or later"
  g++ -std=c++20 -E -x c++ /dev/null &>/dev/null || echo "g++ 12 or later"
  while read -r header name; do
    g++ -isystem /usr/include/libnl3 -M -x c++ - <<<"#include <$header>" &>/dev/null ||
      echo "the development files of $name"
  done <<<"$libraries"
}

# check_requirements JOB...: fails, with a list, if the build would.
check_requirements() {
  local job missing=''
  say "this is not Debian 12 or 13, so no package is installed"
  for job in "$@"; do
    if [[ $job == build ]]; then
      missing=$(missing_for_build)
    else
      say "'$job' needs what these Debian packages hold: $(packages_of "$job" | xargs)"
    fi
  done
  [[ -z $missing ]] || { say $'the build lacks:\n  '"${missing//$'\n'/$'\n'  }" && return 1; }
}
