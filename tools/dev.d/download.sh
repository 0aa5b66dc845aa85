# shellcheck shell=bash
# Downloads Debian packages with no privileges.

# with_apt_lists COMMAND...: runs it in this directory, and if it fails, again with apt options added
# for lists of its own. The system's may be absent or stale, and only root can refresh them.
with_apt_lists() {
  local options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt" -o Debug::NoLocking=1)
  {
    "$@" || { mkdir -p lists/partial apt && apt-get "${options[@]}" update && "$@" "${options[@]}"; }
  } >apt.log 2>&1 && return
  tail -n 5 apt.log >&2
  return 1
}

# unpack_source PACKAGE: puts the upstream files of that Debian source package in ./source.
unpack_source() {
  mkdir sources source
  cp /etc/apt/sources.list /etc/apt/sources.list.d/* sources/ 2>/dev/null || true
  sed -i 's/^Types: .*/Types: deb-src/; s/^deb /deb-src /' sources/*
  printf '%s\n' 'Dir::Etc::SourceList "/dev/null";' "Dir::Etc::SourceParts \"$PWD/sources\";" >apt.conf
  APT_CONFIG=$PWD/apt.conf with_apt_lists apt-get source --download-only "$1" &&
    tar -xf "$1"_*.orig.tar.?z --strip-components=1 -C source
}
