#!/usr/bin/env bash
# Real programs, set up as they usually are, survive the loss of their own link under `dts run`.
# The lab does the same over RoCE for redis, nginx, memcached and PostgreSQL.
#
# Usage: tests/full/shim_programs.sh [CASE...]
# shellcheck disable=SC2317  # The cases are called by name.
set -euo pipefail
BASH_ARGV0=$(realpath "$0") # Each case runs this file again, from the repository's root.
cd "$(dirname "$0")/../.."

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/dts
PATH=$cache/bin:$cache/unpacked/usr/bin:$cache/unpacked/usr/sbin:$PATH
DTS=bazel-bin/tools/cli/dts
source tests/preload/hosts/hosts.sh
skip_reason='it needs root, or micromamba to install PyTorch'

if [[ -z ${CASE:-} && ! -d $cache/pytorch ]] && command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$cache/pytorch" --override-channels -c conda-forge pytorch-cpu
fi

has_ended() { ! kill -0 "$1" 2>/dev/null; }
has_output() { [[ -s output ]]; }

# cut_midway COMMAND...: its input is the file `first` and then `second`. The link is cut between.
cut_midway() {
  mkfifo pause
  cat first pause second | "$DTS" run -- "$@" >output 2>client.log &
  local client=$!
  await has_output
  await sockets_are 2 .protected
  cut_link eth0
  : >pause
  await has_ended "$client"
  exits "$client" 0
}

echoes_through_a_cut() {
  head -c 8M /dev/urandom >first
  head -c 8M /dev/urandom >second
  cut_midway "$@"
  cat first second | cmp - output || fail "the stream differs"
}

test_redis_under_the_restrictions_of_its_unit() {
  serve 6379 "$restricted" "$DTS" run -- redis-server --protected-mode no --save ''
  seq 500 | sed 's/.*/incr n/' | tee first >second
  cut_midway redis-cli -h "$server_host"
  seq 1000 | cmp - output || fail "the counts differ"
}

test_node() {
  serve 9000 "$DTS" run -- node "$fixtures/echo.js" serve 9000
  echoes_through_a_cut node "$fixtures/echo.js" call "$server_host" 9000
}

test_java() {
  serve 9000 "$DTS" run -- java "$fixtures/Echo.java" serve 9000
  echoes_through_a_cut java "$fixtures/Echo.java" call "$server_host" 9000
}

test_haproxy_as_a_daemon_in_a_chroot() {
  as_other true || exit 77
  mkdir jail
  printf '%s\n' global " chroot $PWD/jail" " user nobody" " daemon" " maxconn 100" "listen front" \
    " mode tcp" " timeout connect 1m" " timeout client 1m" " timeout server 1m" " bind :8080" \
    " server back 127.0.0.1:9000" >haproxy.cfg
  serve 9000 node "$fixtures/echo.js" serve 9000
  serve 8080 "$DTS" run -- haproxy -Ws -f haproxy.cfg
  echoes_through_a_cut node "$fixtures/echo.js" call "$server_host" 8080
}

test_openssh_with_its_sandbox() {
  as_other true || exit 77
  mkdir /run/sshd
  printf '%s\n' "root:*:0:0::$PWD:/bin/sh" "sshd:*:65534:65534::/run/sshd:/bin/false" >passwd
  mount --bind passwd /etc/passwd
  for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f "$key"; done
  echo "$server_host $(<host_key.pub)" >known_hosts
  printf '%s\n' "HostKey $PWD/host_key" "AuthorizedKeysFile $PWD/user_key.pub" "StrictModes no" \
    "PidFile none" >sshd_config
  serve 22 "$DTS" run -- "$(command -v sshd)" -D -e -f "$PWD/sshd_config"
  echoes_through_a_cut ssh -F none -i user_key -o "UserKnownHostsFile=$PWD/known_hosts" \
    -o IdentityAgent=none "$server_host" cat
}

test_rsync_as_a_daemon_in_a_chroot() {
  as_other true || exit 77
  install -d -o 65534 store
  head -c 16M /dev/urandom >original
  printf '%s\n' "use chroot = yes" "[store]" "path = $PWD/store" "read only = no" >rsyncd.conf
  serve 873 "$DTS" run -- rsync --daemon --no-detach --config rsyncd.conf
  # The limit keeps the transfer going until the link has been cut.
  "$DTS" run -- rsync --bwlimit 2M original "rsync://$server_host/store/copy" 2>client.log &
  local client=$!
  await sockets_are 2 '.protected and .bytes > 1000000'
  cut_link eth0
  await sockets_are 2 '.path == "spare"'
  await has_ended "$client"
  exits "$client" 0
  cmp original store/copy || fail "the copy differs"
}

test_pytorch_with_two_gloo_ranks() {
  local python=$cache/pytorch/bin/python
  [[ -x $python ]] || exit 77
  # Each line of input is one all-reduce, whose result is checked.
  cat >job.py <<'END'
import sys
import torch
import torch.distributed as dist

rank = int(sys.argv[1])
dist.init_process_group("gloo", "tcp://192.0.2.2:29500", rank=rank, world_size=2)
for line in sys.stdin:
    values = torch.arange(200_000) + int(line) * (rank + 1)
    dist.all_reduce(values)
    assert torch.equal(values, 2 * torch.arange(200_000) + 3 * int(line))
    print(line, end="", flush=True)
dist.destroy_process_group()
END
  export GLOO_SOCKET_IFNAME=eth0
  seq 20 >first
  seq 21 40 >second
  cat first second | on_peer "$DTS" run -- "$python" job.py 0 >/dev/null 2>server.log &
  local other_rank=$!
  # The ranks have several connections, and all must be protected.
  sockets_are() { "$DTS" stat --json | jq -e ".plain == [] and all(.connections[]; $2)" >/dev/null; }
  cut_midway "$python" job.py 1
  exits "$other_rank" 0
  seq 40 | cmp - output || fail "steps are missing"
}

run_cases "$@"
