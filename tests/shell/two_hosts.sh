# shellcheck shell=bash
# For cases that need two hosts. Each case is a network namespace, and `peer` is a process that holds
# another.
source tests/shell/cases.sh

export PATH=$PATH:/usr/sbin:/sbin
isolation=(unshare --map-root-user --net)

set_up() { ip link set lo up; }

has_carrier() { [[ $(ip link show dev "$1") == *"state UP"* ]]; }
on_peer() { nsenter --net --target "$peer" "$@"; }
peer_has_moved() { [[ $(readlink "/proc/$peer/ns/net") != "$(readlink /proc/$$/ns/net)" ]]; }

# cable NAME NET: joins this host, NET.1, to the peer, NET.2, by an interface with that name.
cable() {
  if [[ -z ${peer:-} ]]; then
    unshare --net sleep 3600 &
    peer=$!
    await peer_has_moved
  fi
  ip link add name "$1" type veth peer name "$1" netns "$peer"
  ip address add "$2.1/24" dev "$1"
  ip link set dev "$1" up
  on_peer ip address add "$2.2/24" dev "$1"
  on_peer ip link set dev "$1" up
  await has_carrier "$1"
}

two_cables() {
  cable net0 192.0.2
  cable net1 198.51.100
}

# silence NAME NET: what this host sends to the peer there reaches nobody, and no end is told.
silence() {
  ip -6 address flush dev "$1"
  ip neighbour replace "$2.2" lladdr 02:00:00:00:00:01 dev "$1"
}
