# shellcheck shell=bash
# The guests' side of lab.py: guest b offers a shell on the third link, and guest a measures.
set -e
# The emulator caches translated code by address, so fixed addresses let new processes reuse it.
echo 0 >/proc/sys/kernel/randomize_va_space
# Soft-RoCE does the NIC's work on the same processor, so no contender's polling may hold it up.
renice -n "${NICE:-19}" -p $$ >/dev/null
echo 0 >/proc/sys/kernel/sched_autogroup_enabled

if [[ $HOST == b ]]; then
  busybox nc -l -p 7000 -e bash &
  wait_for 30 sh -c 'ss -Hltn sport = 7000 | grep -q .'
  meet listening
else
  meet listening
  read -ra job <<<"$JOB"
  exec python3 -B tools/bench/suite/lab.py "${job[@]}"
fi
