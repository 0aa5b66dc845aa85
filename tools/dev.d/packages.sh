# shellcheck shell=bash
# The Debian packages that each job needs, and their installation.

packages_of() {
  case $1 in
    build) # bazel-bootstrap brings g++ and a JDK.
      echo bazel-bootstrap libibverbs-dev librdmacm-dev libsodium-dev libspdlog-dev libfmt-dev \
        libyaml-cpp-dev libboost{,-json,-program-options}1.81-dev libgtest-dev libgmock-dev
      ;;
    format) echo clang-format-16 ;;
    lint) echo clang-tidy-16 shellcheck ;;
    test) echo jq ;;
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
