# shellcheck shell=bash disable=SC2154
# The Debian packages that each job needs, and their installation.

packages_of() {
  case $1 in
    build) # bazel-bootstrap brings g++ and a JDK.
      echo bazel-bootstrap libibverbs-dev librdmacm-dev libnl-route-3-dev libsodium-dev libfmt-dev \
        libspdlog-dev libyaml-cpp-dev libboost{,-json,-program-options}1.81-dev libg{test,mock}-dev
      ;;
    format) echo clang-format-16 ;;
    lint) echo clang-tidy-16 shellcheck ;;
    test) echo jq libxml2-utils openssh-client libwrap0 ;; # The last is for sshd.
    bench) cat tools/bench/packages.txt ;;
    lab) cat tools/lab/packages.txt ;;
  esac
}

# install_packages JOB...: touches apt only when something is missing.
install_packages() {
  local job package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so nothing is installed; tools/dev.d/packages.sh lists what is needed"
    return
  fi
  for job in "$@"; do
    for package in $(packages_of "$job"); do
      [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
        missing+=("$package")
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
  "${apt[@]}" -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
}

test_programs=${XDG_CACHE_HOME:-$HOME/.cache}/dts/bin

# unpack_program PACKAGE PATH: copies one program to $test_programs. Installing its package would
# also start a server on this host.
unpack_program() (
  [[ ! -x $2 && ! -x $test_programs/${2##*/} ]] || return 0
  command -v dpkg-deb >/dev/null || return 0
  say "unpacking $2 from $1 into $test_programs"
  mkdir -p "$test_programs" "$scratch/$1" && cd "$scratch/$1" || return
  with_apt_lists apt-get download "$1" && dpkg-deb -x ./*.deb . && mv ".$2" "$test_programs/"
)
