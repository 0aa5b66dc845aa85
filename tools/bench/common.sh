# shellcheck shell=bash
# What every host benchmark needs: checks, a scratch directory, and a clean exit.

export LC_ALL=C
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit 2

# Exit status 2 means that nothing was measured, and 1 that the product failed.
die() { echo "${0##*/}: $*" >&2 && exit 2; }
fail() { echo "${0##*/}: $*" >&2 && exit 1; }

need_packages() {
  local package missing=()
  if is_in_lab || ! command -v dpkg-query >/dev/null; then return; fi
  while read -r package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done <tools/bench/packages.txt
  ((${#missing[@]} == 0)) || die "packages are missing; run: apt-get install ${missing[*]}"
}

# need_count OPTION VALUE
need_count() { [[ $2 =~ ^[1-9][0-9]{0,5}$ ]] || die "$1 needs a number, 1 to 999999, not '$2'"; }

# take_program PATH: copies it from bazel-bin to $scratch, where a rebuild cannot disturb it.
take_program() {
  [[ -x bazel-bin/$1 ]] || die "run this first: bazel build //tools/bench:all //tools/cli:dts"
  cp "bazel-bin/$1" "$scratch/"
}

# build_variant PATH SOURCE...: makes PROGRAM_patched in $scratch from the copies of the sources
# there. It repeats Bazel's link with their objects first, so the originals are never pulled in.
build_variant() {
  local params=bazel-bin/$1-2.params source link pid pids=() objects=()
  [[ -r $params ]] || die "$params is missing; delete ${1##*/} beside it and build again"
  for source in "${@:2}"; do
    # The flags of Bazel's optimised build.
    g++ -std=c++20 -O2 -fPIC -fstack-protector -fno-omit-frame-pointer -U_FORTIFY_SOURCE \
      -D_FORTIFY_SOURCE=1 -iquote "$scratch" -iquote . -I include \
      -c "$scratch/$source" -o "$scratch/$source.o" &
    pids+=($!)
    objects+=("$scratch/$source.o")
  done
  for pid in "${pids[@]}"; do wait "$pid" || die "a patched source does not compile"; done
  mapfile -t -s 2 link <"$params" # The first two lines name the output.
  # The program's own object is in no library, so it must make way for a copy.
  if [[ " ${*:2} " == *" $1.cc "* ]]; then
    mapfile -t link < <(printf '%s\n' "${link[@]}" | grep -vF "/${1##*/}.pic.o")
  fi
  g++ -o "$scratch/${1##*/}_patched" "${objects[@]}" "${link[@]}" || die "cannot link"
}

# pause SECONDS: starts no process, which would compete with what is measured.
pause() { read -r -t "$1" -u "$never" || true; }

# wait_for_text FILE TEXT
wait_for_text() {
  local text deadline=$((SECONDS + 15))
  ! is_in_lab || deadline=$((SECONDS + 120))
  while IFS= read -r -d '' text <"$1" || [[ $text != *"$2"* ]]; do
    ((SECONDS < deadline)) || fail "waited in vain for '$2'; the output was: $text"
    pause 0.005
  done
}

namespaces=()

clean_up() {
  local name pids
  trap '' INT TERM HUP
  set +e
  exec 2>/dev/null # The shell would report each killed job.
  mapfile -t pids < <(
    jobs -p
    for name in "${namespaces[@]}"; do ip netns pids "$name"; done
  )
  kill -KILL "${pids[@]}"
  wait
  for name in "${namespaces[@]}"; do ip netns delete "$name"; done
  rm -rf "$scratch"
}

begin() {
  need_packages
  scratch=$(mktemp -d -t dts-bench.XXXXXX)
  trap clean_up EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
  mkfifo "$scratch/never"
  exec {never}<>"$scratch/never"
}

# For jq: nearest-rank percentiles of an array, and rounding for a table.
# shellcheck disable=SC2016,SC2034
statistics='
  def percentile($p): sort | .[(length * $p / 100 | ceil) - 1];
  def median: percentile(50);
  def tenths: . * 10 | round / 10;
  def hundredths: . * 100 | round / 100;'

# in_lab LAB_OPTION... -- COMMAND...: runs the command on guest a, with its output as if from here.
in_lab() {
  local options=()
  while [[ $1 != -- ]]; do options+=("$1") && shift; done
  shift
  tools/lab/run --links 1 --limit 3600 "${options[@]}" --env "BENCH=${*@Q}" \
    tools/lab/guest/bench.sh | sed -u 's/^a| //'
}
is_in_lab() { [[ -d /run/lab/shared ]]; }
