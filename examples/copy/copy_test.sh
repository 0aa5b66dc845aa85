#!/bin/bash
# with_dts needs no RDMA device. tests/lab/cases/examples.sh runs both programs on Soft-RoCE.
# shellcheck disable=SC2317  # The cases are called by name.
source tests/shell/cases.sh

copy=$(realpath examples/copy/with_dts)

copies_bytes() {
  head -c "$1" /dev/urandom >sent
  "$copy" receive 127.0.0.1 0 >received 2>receiver.log &
  listening receiver.log
  "$copy" send 127.0.0.1 "${address##*:}" <sent 2>err || fail 'the sender failed'
  exits "$server" 0
  cmp sent received || fail 'the copy differs'
}

test_copies_many_chunks() { copies_bytes 1000000; }
test_copies_nothing() { copies_bytes 0; }

run_cases "$@"
