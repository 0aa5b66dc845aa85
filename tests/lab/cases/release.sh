# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# The released build, whose RDMA windows are fixed, and this one talk through a cut and back.

# release_is client|server: sets both guests up to run the release in that role.
release_is() {
  local wrapper=(wrap_with bash -c 'exec "$0" "${@:2}"' "${RELEASED_DTS:?it could not be built}")
  if [[ $1 == client ]]; then "${wrapper[@]}"; else on_b "${wrapper[@]}"; fi
}

one_end_is_the_release() {
  local ends=0
  [[ ! /proc/${load:?}/exe -ef $RELEASED_DTS ]] || ends=$((ends + 1))
  ! on_b eval '[[ /proc/$server/exe -ef $RELEASED_DTS ]]' || ends=$((ends + 1))
  ((ends == 1))
}

# release_survives_a_cut ROLE 'FIRST STANDBY' INTERFACE BENCH_OPTION...
release_survives_a_cut() {
  local first=${2% *} standby=${2#* }
  use_iwarp "$2"
  release_is "$1"
  load_from "$first" "${@:4}"
  one_end_is_the_release
  load_advances 300
  on_both blackhole "$3"
  load_moves_to "$standby"
  on_both heal "$3"
  load_moves_to "$first" 300
  finish "[.switches[].to] | join(\" \") | test(\"$standby.*$first\")"
}

release_over_roce() { release_survives_a_cut "$1" "fast spare" eth0 "${@:2}"; }
slow_release_as_server_over_roce() { release_over_roce server --op mixed; }
slow_release_as_client_over_roce() { release_over_roce client --op mixed; }

# With a newer peer, these messages would grow a window, and the ninth link would start with one slot.
slow_release_as_server_of_many_roce_links() {
  release_over_roce server --op send --size 8KiB --connections 10
}
slow_release_as_client_of_many_roce_links() {
  release_over_roce client --op send --size 8KiB --connections 10
}

slow_release_as_server_over_iwarp() { release_survives_a_cut server "soft spare" eth1 --op mixed; }
slow_release_as_client_over_iwarp() { release_survives_a_cut client "soft spare" eth1 --op mixed; }
