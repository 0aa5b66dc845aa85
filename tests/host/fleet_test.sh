#!/bin/bash
# Hosts in namespaces that share a key: what their standby shows, how they find it, and how they
# change the key.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

wiretap=$(realpath tests/host/wiretap.py) deployment=$(realpath docs/deployment.md)
skip_reason='the kernel has no VXLAN'
readonly patience=('detect_floor: 100ms' 'hold_down: 200ms' 'hold_down_max: 200ms'
  'first_path_wait: 30s' 'connect_timeout: 1min')

# configure LINE...
configure() {
  export DTS_CONFIG=$PWD/dts.yaml
  printf '%s\n' "${patience[@]}" "$@" >dts.yaml
  [[ -e key ]] || "$DTS" keygen key
}

serve() {
  ip netns exec peer "$DTS" serve --listen :7471 &>serve.log &
  listening serve.log
}

load() {
  "$DTS" bench 192.0.2.2:7471 --op mixed --size 16K --depth 2 --duration 1h --verify --json \
    >report 2>bench.err &
  bench=$!
}

# ends_verified PID REPORT
ends_verified() {
  kill -TERM "$1"
  exits "$1" 0
  jq -e '.errors == 0 and .verified and .ops > 0' "$2" >/dev/null || fail "$(<"$2")"
}

both_ends() { stat_says "length == 2 and all($1)"; }

# tapped_hosts TRANSPORT [KEYS]: the standby, eth1, passes through a wiretap.
tapped_hosts() {
  add_host peer
  add_host tap
  add_link peer eth0 192.0.2
  ip link add eth1 gso_max_segs 1 type veth peer name near netns tap
  ip -n peer link add eth1 gso_max_segs 1 type veth peer name far netns tap
  ip address add 198.51.100.1/24 dev eth1
  ip -n peer address add 198.51.100.2/24 dev eth1
  ip link set eth1 up
  ip -n peer link set eth1 up
  for port in near far; do ip -n tap link set "$port" up; done
  ip netns exec tap /usr/bin/python3 "$wiretap" near far capture tamper &>tap.log &
  await grep -q ready tap.log
  configure 'key_file: key' paths: '- {name: fast, transport: tcp, interface: eth0}' \
    "- {name: spare, transport: $1, interface: eth1, ${2:-}}"
}

# A stream of one phrase crosses the standby. Succeeds if the capture has that phrase.
capture_shows_payload() {
  ip netns exec peer "$DTS" pipe --listen :7471 </dev/null >received 2>pipe.err &
  local receiver=$! sender
  await grep -qs 'listening on' pipe.err
  mkfifo input
  "$DTS" pipe 192.0.2.2:7471 <input >/dev/null 2>sender.err &
  sender=$!
  exec 3>input
  await both_ends .protected
  cut_link eth0
  printf 'attack at dawn %.0s' {1..20000} | tee sent >&3
  exec 3>&-
  exits "$sender" 0
  exits "$receiver" 0
  cmp sent received || fail 'the stream has changed'
  (($(stat -c %s capture) > 300000)) || fail 'the standby did not carry it'
  grep -qa 'attack at' capture
}

has_tampered() { (($(grep -c tampered tap.log) >= 12)); }

hides_payload_and_outlasts_tampering() {
  tapped_hosts "$1"
  ! capture_shows_payload || fail 'the capture has the payload'
  heal_link eth0
  serve
  load
  await both_ends '.protected and [.paths[].encrypted] == [true, true]'
  cut_link eth0
  touch tamper
  await has_tampered
  rm tamper
  ends_verified "$bench" report
}
test_a_tcp_standby_hides_the_payload_and_outlasts_tampering() { hides_payload_and_outlasts_tampering tcp; }
test_so_does_a_datagram_standby() { hides_payload_and_outlasts_tampering datagram; }

test_the_capture_would_show_a_payload_in_the_clear() {
  tapped_hosts datagram 'encrypt: false'
  capture_shows_payload || fail 'the capture lacks the payload'
}

# Both hosts have a container bridge, a NIC with the same address, and one on a subnet of their own.
hosts_with_several_nics() {
  add_host peer
  add_link peer eth0 192.0.2
  for end in env on_peer; do
    "$end" ip link add docker0 up type bridge
    "$end" ip address add 172.17.0.1/16 dev docker0
  done
  ip link add lone up type veth peer name lone netns peer
  for end in env on_peer; do "$end" ip address add 10.0.0.1/24 dev lone; done
  ip address add 10.1.0.1/24 dev lone
  on_peer ip address add 10.2.0.1/24 dev lone
  add_link peer eth1 198.51.100
}

test_with_a_key_and_no_paths_dts_finds_a_standby() {
  hosts_with_several_nics
  configure 'key_file: key'
  serve
  DTS_LOG=info load
  await both_ends '.protected and .path == "tcp" and
    (.paths[-1] | .name == "tcp2" and .interface == "eth1" and .encrypted)'
  has bench.err 'found a standby on eth1, from 198.51.100.1 to 198.51.100.2'
  "$DTS" stat >out
  has out 'tcp2 is on eth1'
  "$DTS" doctor 192.0.2.2:7471 --json >out || true
  report 'any(.findings[]; .check == "peer" and .subject == "tcp2" and .status == "ok")'
  cut_link eth0
  await both_ends '.path == "tcp2"'
  ends_verified "$bench" report
}

test_a_found_standby_that_does_not_work_gives_way_to_another() {
  hosts_with_several_nics
  add_link peer eth2 203.0.113
  cut_link eth1
  configure 'key_file: key'
  serve
  load
  await both_ends '.protected and .paths[-1].interface == "eth2"'
  ends_verified "$bench" report
}

test_a_peer_that_names_its_paths_shows_no_found_standby() {
  hosts_with_several_nics
  configure 'key_file: key' 'paths: [{name: only, transport: tcp}]'
  serve
  configure 'key_file: key'
  load
  await both_ends '.operations > 0 and (.paths | length == 2)'
}

test_a_tunnel_is_no_standby() {
  add_host peer
  add_link peer eth0 192.0.2
  ip link add overlay up type vxlan id 1 remote 192.0.2.2 dstport 4789 || exit 77
  on_peer ip link add overlay up type vxlan id 1 remote 192.0.2.1 dstport 4789
  ip address add 10.8.0.1/24 dev overlay
  on_peer ip address add 10.8.0.2/24 dev overlay
  configure 'key_file: key'
  serve
  load
  await both_ends '.operations > 0'
  both_ends '[.paths[].name] == ["roce", "tcp"]' || fail 'it takes the tunnel for a NIC'
}

# One client dials each of the server's NICs, so `tcp` and `tcp2` mean another for each.
test_draining_an_interface_frees_it_of_every_path() {
  local other
  hosts_with_several_nics
  configure 'key_file: key'
  serve
  DTS_RUN_DIR=$DTS_RUN_DIR/clients load
  DTS_RUN_DIR=$DTS_RUN_DIR/clients "$DTS" bench 198.51.100.2:7471 --size 64 --depth 1 \
    --duration 1h --verify --json >other 2>other.err &
  other=$!
  await both_ends '.protected and .path == "tcp"'
  on_peer "$DTS" drain eth0 >out 2>err || fail 'the drain failed'
  has out 'Off eth0: 2 of 2'
  both_ends '.paths[] | select(.state == "active") | .interface == "eth1"' || fail 'eth0 is in use'
  DTS_RUN_DIR=$DTS_RUN_DIR/clients "$DTS" bench 192.0.2.2:7471 --size 64 --duration 50ms --json >out
  report '.path == "tcp2" and .switch_count == 0'
  ! on_peer "$DTS" drain eth1 --wait 100ms >out 2>err || fail 'it claims that the last NIC is free'
  for nic in eth0 eth1; do on_peer "$DTS" undrain "$nic" >out; done
  await both_ends '.path == "tcp"'
  ends_verified "$bench" report
  ends_verified "$other" other
}

# keeps_to_the_dialled_network CONFIG_LINE...
keeps_to_the_dialled_network() {
  hosts_with_several_nics
  configure "$@"
  serve
  load
  await both_ends '.operations > 0'
  both_ends '[.paths[].name] == ["roce", "tcp"]' || fail 'it has another path'
  [[ -z $(ss -Htan src 198.51.100.1; on_peer ss -Htan src 198.51.100.2) ]] || fail 'it uses eth1'
}
test_without_a_key_it_keeps_to_the_dialled_network() { keeps_to_the_dialled_network; }
test_so_it_does_without_encryption() { keeps_to_the_dialled_network 'key_file: key' 'encrypt: false'; }

test_init_writes_a_config_that_is_found_and_overwrites_nothing() {
  hosts_with_several_nics
  mount -t tmpfs none /etc
  unset DTS_CONFIG
  "$DTS" init >out
  [[ $(stat -c %a /etc/dts/{key,dts.yaml} | xargs) == '600 644' ]] || fail 'wrong modes'
  "$DTS" doctor --json >out || true
  report '.config.key_file == "/etc/dts/key"'
  scenario 'inject: {fault: error, path: fast, for: 10ms}'
  drill 0 s.yaml --dry-run

  sed -i 's/^# \(paths:\|preload:\|  - \)/\1/' /etc/dts/dts.yaml
  cksum /etc/dts/* >before
  "$DTS" init >out
  has out 'Kept /etc/dts/key'
  cksum /etc/dts/* | cmp - before || fail 'it has overwritten a file'
  "$DTS" doctor --json >out || true
  report '(.config.paths | any(.interface == "eth1")) and (.config.preload.subnets | index("198.51.100.0/24"))'

  mkdir copied
  cp /etc/dts/key copied
  echo 'root:x:0:' >/etc/group
  "$DTS" init copied --group root >out
  has out 'The group root cannot read it'
  has out 'DTS_CONFIG=copied/dts.yaml'
  cmp copied/key /etc/dts/key && has copied/dts.yaml 'key_file: key'
  echo 'hartbeat: 1s' >/etc/dts/dts.yaml
  ! "$DTS" serve --listen :0 2>err || fail 'it took a bad config'
  has err /etc/dts/dts.yaml:1
}

# recipe LANGUAGE: the first block in that language in the manual's section on firewalls.
recipe() { sed -n "/^## Firewalls/,/^## /{/^\`\`\`$1/,/^\`\`\`\$/{/^\`\`\`/!p}}" "$deployment"; }

test_the_manuals_firewall_passes_a_failover() {
  add_host peer
  add_link peer eth0 192.0.2
  add_link peer eth1 198.51.100
  for end in env on_peer; do recipe nft | "$end" nft -f -; done
  # This host has no RoCE, so the dialled address stands in for it.
  configure 'key_file: key' "$(recipe yaml | sed 's/roce, interface: eth0/tcp/')"
  serve
  load
  await both_ends '.protected and .path == "fast"'
  cut_link eth0
  await both_ends '.path == "spare"'
  ends_verified "$bench" report
}

# As in the manual, the container shares /run/dts, but has its own pids and /dev/shm.
test_the_host_sees_and_drains_a_container() {
  mount -t tmpfs none /dev/shm
  unset DTS_RUN_DIR
  configure paths: '- {name: fast, transport: tcp}' '- {name: spare, transport: tcp, address: 127.0.0.2}'
  install -d /run/dts && install -d -m 700 /run/dts/store
  DTS_RUN_DIR=/run/dts/store unshare --pid --fork --kill-child --mount-proc \
    sh -c 'mount -t tmpfs none /dev/shm && exec "$@"' - "$DTS" serve --listen 127.0.0.1:0 &>serve.log &
  listening serve.log
  "$DTS" bench "$address" --size 64 --depth 1 --duration 1h --verify --json >report 2>bench.err &
  bench=$!
  await both_ends '.path == "fast"'
  "$DTS" drain fast >out 2>err || fail 'the drain failed'
  has out 'Off fast: 2 of 2'
  await grep -q 'drained: fast' serve.log
  ends_verified "$bench" report
}

# at HOST ARGUMENT...: becomes dts there, with that host's own key file and run directory.
at() { DTS_RUN_DIR=$DTS_RUN_DIR/$1 DTS_CONFIG=$1/dts.yaml exec ip netns exec "$1" "$DTS" "${@:2}"; }
keys_at() { (at "$1" stat --json) | jq -c '[.processes[].keys] | unique'; }
keys_differ() { [[ $(keys_at "$1") != "$2" && $(keys_at "$1" | jq length) == 1 ]]; }

# Every host dials every other, once.
all_can_connect() {
  local from to
  for from in 1 2 3; do
    for to in 1 2 3; do
      ((from == to)) || (at "h$from" bench "192.0.2.$to:7471" --size 64 --duration 1ms) &>connect.log ||
        fail "h$from cannot connect to h$to"
    done
  done
}

test_three_hosts_rotate_their_key_under_load() {
  local n step before loads=()
  eval "$(grep '^use() ' "$deployment")"
  configure 'key_file: key'
  mv key old
  "$DTS" keygen new
  ip link add switch up type bridge
  for n in 1 2 3; do
    add_host "h$n"
    ip link add "port$n" master switch up type veth peer name eth0 netns "h$n"
    ip -n "h$n" address add "192.0.2.$n/24" dev eth0
    ip -n "h$n" link set eth0 up
    mkdir "h$n" && cp dts.yaml "h$n" && cp old "h$n/key"
    at "h$n" serve --listen :7471 &>"serve$n.log" &
    listening "serve$n.log"
  done
  for n in 1 2 3; do
    at "h$n" bench "192.0.2.$((n % 3 + 1)):7471" --op mixed --size 16K --depth 1 --duration 1h \
      --verify --json --progress >"report$n" 2>"bench$n.err" &
    loads+=($!)
    await grep -q progress "bench$n.err"
  done

  for step in 'old new' 'new old' new; do
    for n in 1 2 3; do
      before=$(keys_at "h$n")
      # shellcheck disable=SC2086  # A step is a list of files.
      (cp old new "h$n" && cd "h$n" && use $step)
      await keys_differ "h$n" "$before"
      all_can_connect
    done
  done

  cp old key
  ! ip netns exec h1 "$DTS" bench 192.0.2.2:7471 --duration 1ms 2>err || fail 'the old key works'
  has err "keys differ"
  for n in 1 2 3; do ends_verified "${loads[n - 1]}" "report$n"; done
}

run_cases "$@"
