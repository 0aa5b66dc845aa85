# shellcheck shell=bash
# What the tests of `dts drill` share. Each case runs in namespaces of its own: it sees no other
# network or process.
source tests/shell/cases.sh

DTS=$(realpath "${DTS:-tools/cli/dts}")
export DTS PATH=$PATH:/usr/sbin:/sbin
namespaces=(--net --pid --fork --kill-child --mount-proc)
isolation=(unshare --map-root-user "${namespaces[@]}")
skip_reason='sshd is not installed'

set_up() {
  mount -t tmpfs none /run
  ip link set lo up
}

as_other() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

# For a test whose cases begin with `as_other true || exit 77`. It needs the tag no-sandbox too,
# since a user namespace has only one user.
allow_another_user() {
  skip_reason='only root can act as another user'
  if as_other true 2>/dev/null; then isolation=(unshare "${namespaces[@]}"); fi
}

has() { grep -qF -- "$2" "$1" || fail "no '$2' in $1"; }
absent() { [[ ! -e $1 ]] || fail "$1 exists"; }
report() { jq -e "$1" out >/dev/null || fail "not $1 in $(jq -c 'del(.hosts[].points)' out)"; }

# scenario STEP...: writes s.yaml, with a light load.
scenario() {
  printf '%s\n' "load: {op: send, size: 64, depth: 1}" "steps:" "${@/#/- }" >s.yaml
}

# start_drill ARGUMENT...: sets `drill`, which leads a process group. The time scale makes it
# patient with a busy machine.
start_drill() {
  setsid "$DTS" drill --time-scale 5 "$@" >out 2>err &
  drill=$!
}

drill_exits() { exits "$drill" "$1"; }

# drill STATUS ARGUMENT...
drill() {
  start_drill "${@:2}"
  drill_exits "$1"
}

# refused TEXT ARGUMENT...: it exits 2, says TEXT on standard error, and prints no result.
refused() {
  drill 2 "${@:2}"
  has err "$1"
  [[ ! -s out ]] || fail "a result from: ${*:2}"
}

# stat_says FILTER: asks jq about the list of connections.
stat_says() { "$DTS" stat --json | jq -e ".connections | $1" >/dev/null; }

# add_host NAME: another network namespace, for `ip netns exec`.
add_host() {
  ip netns add "$1"
  ip -n "$1" link set lo up
}

# add_link HOST NAME PREFIX: PREFIX.1 here and PREFIX.2 there.
add_link() {
  ip link add "$2" type veth peer name "$2" netns "$1"
  ip address add "$3.1/24" dev "$2"
  ip -n "$1" address add "$3.2/24" dev "$2"
  ip link set "$2" up
  ip -n "$1" link set "$2" up
}

on_peer() { ip netns exec peer "$@"; }

# drop HOST NAME MATCH...: the host, `here` or `peer`, silently drops these packets as they arrive.
drop() {
  local on=env
  [[ $1 == here ]] || on=on_peer
  "$on" nft "table inet $2 { chain arriving { type filter hook input priority 0; ${*:3} drop; }; }"
}

# cut_link NAME: silence both ways, of which neither host's kernel is told.
cut_link() { drop here "$1" iifname "$1" && drop peer "$1" iifname "$1"; }
heal_link() { nft delete table inet "$1" && on_peer nft delete table inet "$1"; }
