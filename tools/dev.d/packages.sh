# shellcheck shell=bash disable=SC2154
# The Debian packages that each job needs, and their installation.

boost_headers=(libboost{,-json,-program-options}"$boost-dev")

# Debian's packages of Boost's headers cannot be installed side by side.
has_other_boost() { [[ $debian == 12 ]] && is_installed libboost1.74-dev; }

packages_of() {
  case $1 in
    build) # bazel-bootstrap brings g++ and a JDK.
      echo bazel-bootstrap libibverbs-dev librdmacm-dev libnl-route-3-dev libsodium-dev libssl-dev \
        libfmt-dev libspdlog-dev libyaml-cpp-dev libfabric-dev python3-dev python3-pybind11 libdlpack-dev \
        libg{test,mock}-dev libboost-{json,program-options}"$boost.0"
      has_other_boost || echo "${boost_headers[@]}"
      ;;
    format) echo "clang-format-$llvm" ;;
    lint) echo "clang-tidy-$llvm" shellcheck mypy flake8 python3 python3-numpy ;;
    test) # The libraries are for sshd and redis.
      echo "clang-$llvm" jq libxml2-utils nftables openssh-client pkgconf python3 \
        libwrap0 libatomic1 libjemalloc2 liblzf1
      [[ $debian == 12 ]] || echo libwtmpdb0
      ;;
    full) # The libraries are for nginx, memcached, iperf3 and PostgreSQL.
      echo curl wrk netbase tzdata libpcre2-8-0 libsasl2-2 libiperf0 libpq5 libxml2
      if [[ $debian == 12 ]]; then
        echo libpython3.11-testsuite libevent-2.1-7 libicu72 libldap-2.5-0 libreadline8 \
          libopentracing-c-wrapper0
      else
        echo libpython3.13-testsuite libevent-2.1-7t64 libicu76 libldap2 libreadline8t64 \
          libopentracing-c-wrapper0t64
      fi
      # For tests/full/shim_programs.sh. The libraries are for haproxy and rsync.
      echo nodejs default-jdk-headless liblua5.3-0 libpopt0
      echo hpcc lammps python3-mpi4py          # For tests/full/mpi_programs.sh.
      echo "libclang-rt-$llvm-dev" make # For tests/fuzz.
      ;;
    mpi) echo libopenmpi-dev openmpi-bin ;;
    package) echo dpkg-dev ;;
    consumers) echo cmake git make man-db python3-{pip,setuptools,wheel} ;;
    fresh) echo debootstrap git iproute2 ;;
    bench) cat tools/bench/packages.txt ;;
    peers) echo netpipe-openmpi iperf3 perftest sockperf ucx-utils ;;
    lab) cat tools/lab/packages.txt ;;
  esac
}

is_installed() { [[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }

# install_packages JOB...: touches apt only when something is missing.
install_packages() {
  if [[ -z $debian ]]; then
    check_requirements "$@"
    return
  fi
  install_missing "$@" || return
  [[ " $* " != *" build "* ]] || choose_boost
}

install_missing() {
  local job package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  for job in "$@"; do
    for package in $(packages_of "$job"); do
      is_installed "$package" || missing+=("$package")
    done
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "sudo is not available; as root, run: apt-get install ${missing[*]}"
      return 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  say "installing ${missing[*]}"
  "${apt[@]}" update || say "apt-get update failed; trying with the lists at hand"
  "${apt[@]}" -o DPkg::Lock::Timeout=300 install -y --no-install-recommends --no-remove \
    "${missing[@]}"
}

cache=${XDG_CACHE_HOME:-$HOME/.cache}/dts
test_programs=$cache/bin

unpack_boost() (
  local deb library
  say "keeping your Boost 1.74, and unpacking Boost 1.81 into $1"
  rm -rf "$1.partial" && mkdir -p "$1.partial/tree/lib" && cd "$1.partial" || return
  with_apt_lists apt-get download "${boost_headers[@]}" || return
  for deb in ./*.deb; do dpkg-deb -x "$deb" tree || return; done
  for library in /usr/lib/*/libboost_{json,program_options}.so.1.81.0; do
    ln -s "$library" "tree/lib/$(basename "$library" .1.81.0)"
  done
  mv tree "$1" && rm -rf "$1.partial"
)

# Points Bazel, and the compilers that this command starts, at the Boost that dts needs.
choose_boost() {
  local tree=$cache/boost1.81
  has_other_boost || { rm -f .boost.bazelrc && return; }
  [[ -d $tree ]] || unpack_boost "$tree" || return
  export CPLUS_INCLUDE_PATH=$tree/usr/include
  printf 'build "%s"\n' --{repo,action}_env="CPLUS_INCLUDE_PATH=$CPLUS_INCLUDE_PATH" \
    "--linkopt=-L$tree/lib" >.boost.bazelrc
}

# unpack_programs PACKAGE PATH...: copies those programs to $test_programs. Installing their package
# would also start a server on this host.
unpack_programs() (
  local package=$1 last=${*: -1}
  shift
  [[ ! -x $last && ! -x $test_programs/${last##*/} ]] || return 0
  command -v dpkg-deb >/dev/null || return 0
  say "unpacking $* from $package into $test_programs"
  mkdir -p "$test_programs" "$scratch/$package" && cd "$scratch/$package" || return
  with_apt_lists apt-get download "$package" && dpkg-deb -x ./*.deb . &&
    mv "${@/#/.}" "$test_programs/"
)

# unpack_packages PACKAGE...: unpacks them whole into one tree, for the lab's guests. If one of them
# is not installed, all are taken, since they may look for each other's files.
unpack_packages() (
  local package deb tree=$cache/unpacked installed=true
  command -v dpkg-deb >/dev/null || return 0
  for package in "$@"; do is_installed "$package" || installed=false; done
  [[ $installed == false && ! -e $tree/.$1 ]] || return 0
  say "unpacking $* into $tree"
  mkdir -p "$tree" "$scratch/$1" && cd "$scratch/$1" || return
  with_apt_lists apt-get download "$@" || return
  for deb in ./*.deb; do dpkg-deb -x "$deb" "$tree" || return; done
  : >"$tree/.$1"
)

# get_test_packages [--full]
get_test_packages() {
  local prometheus=(/usr/bin/prometheus) sshd=(/usr/sbin/sshd)
  if [[ $debian == 12 ]]; then
    prometheus=(/usr/bin/promtool "${prometheus[@]}")
  else
    sshd+=(/usr/lib/openssh/sshd-{session,auth})
  fi
  install_packages build format lint test mpi lab bench ${1:+full package consumers} &&
    unpack_programs prometheus "${prometheus[@]}" &&
    { [[ $debian == 12 ]] || unpack_programs promtool /usr/bin/promtool; } &&
    unpack_programs openssh-server "${sshd[@]}" &&
    unpack_packages redis-server redis-tools || return
  [[ ${1:-} == --full ]] || return 0
  unpack_packages nginx && unpack_packages memcached && unpack_packages iperf3 &&
    unpack_packages postgresql{,-client}-"$postgres" && unpack_packages haproxy &&
    unpack_packages rsync
}
