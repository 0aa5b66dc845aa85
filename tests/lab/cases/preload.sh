# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# Unmodified programs under `dts run`. Their own sockets are on eth0, the RoCE link, which is cut
# and comes back. Questions to a server go over eth2, without the shim.
# The clients are paced, since a saturated guest takes many times as long over each check.
# shellcheck source=tests/lab/preload/steps.sh
source tests/lab/preload/steps.sh

lines_in() { if [[ -e $work/$1 ]]; then wc -l <"$work/$1"; else echo 0; fi; }

ask_redis() { redis-cli -h "$PEER2" "$@"; }
redis_length() { ask_redis llen list; }
redis_has_saved() { [[ $(ask_redis info persistence) == *rdb_bgsave_in_progress:0*status:ok* ]]; }
start_redis() { on_b serve 6379 "$@" redis-server --protected-mode no --save ''; }

# The list is read back over the connection that wrote it.
redis_commands() {
  local i value
  for ((i = 1; ; i++)); do
    printf -v value '%01000d' "$i"
    echo "$value" >&3
    echo "rpush list $value"
    pause 0.03
    ! told_to_stop || break
  done 3>sent
  echo "lrange list 0 -1"
}
redis_client() { redis_commands | shimmed redis-cli -h "$PEER0" >replies; }

save_redis() {
  length_at_save=$(redis_length)
  ask_redis bgsave
  wait_for 60 redis_has_saved
}

test_shim_redis() {
  begin_shim_case
  start_redis shimmed
  drive redis_client
  survive 1 redis_length 30 save_redis
  stop_clients
  { seq "$(lines_in sent)" && cat "$work/sent"; } | cmp - "$work/replies"

  ask_redis shutdown nosave
  on_b wait_for 60 eval '! listens_on 6379'
  start_redis command
  wait_for 60 eval '[[ $(ask_redis ping) == PONG ]]'
  ask_redis lrange list 0 -1 >"$work/saved"
  (($(lines_in saved) >= length_at_save))
  head -n "$(lines_in saved)" "$work/sent" | cmp - "$work/saved"
}

# start_nginx LINES: it serves a file of that many lines, and passes /peer/ on to the other guest.
start_nginx() {
  on_both eval "seq $1 >$work/file"
  on_both eval 'sed "s/PEER0/$PEER0/" "$fixtures/nginx.conf" >"$work/nginx.conf"'
  on_b serve 80 shimmed nginx -e stderr -p "$work" -c nginx.conf
}

# No errors, and two workers without privileges.
nginx_is_clean() {
  ! grep -v '^dts: ' "$work/error.log" && [[ $(pgrep -c -u nobody -P "$(<"$work/nginx.pid")") == 2 ]]
}

# Fetches the file over one connection until it is gone.
curl_client() {
  (shimmed curl -sf --fail-early --rate 1/s -o "$1.#1" \
    -w '%{num_connects} %{http_code}\n' "http://$PEER0/$2?[1-1000000]") >"$1-log" || (($? == 22))
}
fewest_copies() {
  local direct=("$work"/direct.*) proxied=("$work"/proxied.*)
  echo $((${#direct[@]} < ${#proxied[@]} ? ${#direct[@]} : ${#proxied[@]}))
}

# The third connection is the proxy's, back to an nginx on the client's guest.
slow_shim_nginx_with_curl() {
  begin_shim_case
  start_nginx 30000
  serve 80 shimmed nginx -e stderr -p "$work" -c nginx.conf
  drive curl_client direct file
  drive curl_client proxied peer/file
  survive 3 fewest_copies 3
  on_both mv "$work/file" "$work/original"
  stop_clients
  [[ $(md5sum "$work"/{original,direct.*,proxied.*} | cut -c -32 | uniq | wc -l) == 1 ]]
  [[ $(uniq "$work/direct-log") == $'1 200\n0 200\n0 404' ]]
  [[ $(uniq "$work/proxied-log") == $'1 200\n0 200\n0 404' ]]
  on_both nginx_is_clean
}

nginx_requests() { on_b eval 'wc -l <"$work/access.log"'; }

slow_shim_nginx_with_wrk() {
  begin_shim_case
  start_nginx 2000
  drive shimmed wrk -t 1 -c 4 -d 1h --timeout 60s -s "$fixtures/verify.lua" "http://$PEER0/file"
  survive 4 nginx_requests 20
  kill -INT "${clients[0]}"
  stop_clients
  grep -E '^verified [1-9][0-9]+, wrong 0, errors 0$' "$TMPDIR/load.log"
  on_b nginx_is_clean
}

rounds() { lines_in rounds; }
python_client() { shimmed /usr/bin/python3 -B "$fixtures/$1" "${@:2}" >rounds; }

slow_shim_memcached() {
  begin_shim_case
  on_b serve 11211 shimmed memcached -u nobody -t 4
  drive python_client memcached_client.py "$PEER0" stop
  survive 4 rounds 5
  stop_clients
}

# iperf3 sends what it reads, and ends with its input.
iperf_client() {
  local i
  for ((i = 0; ; i++)); do
    printf '%016383d\n' "$i"
    ! told_to_stop || break
  done | tee sent | shimmed iperf3 -c "$PEER0" -F /dev/stdin -l 4096 -t 3600 -b 1M -J >report.json
}
iperf_blocks() { echo $(($(on_b stat -c %s "$work/received") / 4096)); }

# One connection is for control, and is quiet until the end.
slow_shim_iperf3() {
  local size
  begin_shim_case
  on_b serve 5201 shimmed iperf3 -s -1 -i 0 -F received
  drive iperf_client
  survive 2 iperf_blocks 64
  stop_clients
  # The server stops reading when it is told that the test is over.
  size=$(jq -e 'select(.error == null) | .end.sum_received.bytes' "$work/report.json")
  [[ $(head -c "$size" "$work/sent" | md5sum) == "$(on_b eval 'md5sum <"$work/received"')" ]]
}

ask_postgres() { psql -h "$PEER2" -U nobody -d postgres -XqAt -v ON_ERROR_STOP=1 "$@"; }
transfers() { ask_postgres -c 'select count(*) from history'; }

start_postgres() {
  as_user initdb --no-sync --no-locale -A trust -D "$work/data" >"$TMPDIR/server.log" &&
    echo "host all all samenet trust" >>"$work/data/pg_hba.conf" &&
    serve 5432 shimmed_as_user postgres -D data -h '*' -k '' -F -c jit=off -c shared_buffers=8MB
}

slow_shim_postgres() {
  begin_shim_case
  on_b start_postgres
  wait_for 60 pg_isready -q -h "$PEER2" -U nobody -d postgres
  ask_postgres -f "$fixtures/bank.sql"
  drive shimmed pgbench -h "$PEER0" -U nobody -n -c 2 -R 5 -T 3600 \
    -f "$fixtures/transfer.sql" postgres
  survive 2 transfers 6
  kill -ALRM "${clients[0]}" # As when its time is up.
  stop_clients
  grep -x "number of transactions actually processed: $(transfers)" "$TMPDIR/load.log"
  grep "number of failed transactions: 0 " "$TMPDIR/load.log"
  [[ $(ask_postgres -c 'select count(*) from wrong_balances') == 0 ]]
}

slow_shim_asyncio() {
  begin_shim_case
  on_b serve 7500 shimmed /usr/bin/python3 -B "$fixtures/asyncio_pair.py" serve "$PEER0"
  drive python_client asyncio_pair.py call "$PEER0" stop
  survive 3 rounds 3
  stop_clients
}
