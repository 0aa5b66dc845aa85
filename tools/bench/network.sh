# shellcheck shell=bash disable=SC2154
# Network namespaces, and the links between them.

# add_namespaces VARIABLE...: sets each to the name of a new namespace.
add_namespaces() {
  local each
  ((EUID == 0)) || die "network namespaces need root"
  for each; do
    printf -v "$each" %s "${scratch##*/}-$each"
    ip netns add "${!each}" || die "cannot make a network namespace"
    namespaces+=("${!each}")
    ip -n "${!each}" link set lo up
    # No run may inherit what TCP learned in the one before.
    set_in "${!each}" ip_forward=1 tcp_no_metrics_save=1
  done
}

# set_in NAMESPACE IPV4_SYSCTL=VALUE...
set_in() {
  local settings=("${@:2}")
  ip netns exec "$1" sysctl -qw "${settings[@]/#/net.ipv4.}"
}

# join NAMESPACE INTERFACE ADDRESS NAMESPACE INTERFACE ADDRESS: a veth link with an MTU of 1500.
join() {
  ip -n "$1" -batch - <<END
link add $2 up type veth peer name $5 netns $4
address add $3 peer $6 dev $2
END
  ip -n "$4" -batch - <<END
address add $6 peer $3 dev $5
link set $5 up
END
}

# wait_for_link NAMESPACE INTERFACE: the kernel may take a second to notice a carrier.
wait_for_link() {
  local deadline=$((SECONDS + 10))
  until [[ $(ip -n "$1" link show "$2") == *"state UP"* ]]; do
    ((SECONDS < deadline)) || die "$2 did not come up"
    pause 0.05
  done
}
