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
