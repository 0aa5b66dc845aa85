#!/usr/bin/env bash
# `tools/dev install` leaves a tree that works wherever it is moved.
cd "$(dirname "$0")/../.." || exit
source tests/consumers/steps.sh

install_and_move
prefix=$work/prefix
dts=$prefix/bin/dts
tests/consumers/command.sh "$prefix"
with_pkg_config "$prefix/lib" hello.cc g++ -std=c++20
with_pkg_config "$prefix/lib" hello.c gcc -std=c99 -pedantic
[[ $("$dts" --version) == "dts $(pkg-config --modversion "$prefix/lib/pkgconfig/dts.pc")" ]] ||
  fail "the command and dts.pc differ in version"

# offers WORD...: what completes the last word.
offers() {
  COMP_WORDS=(dts "$@") COMP_CWORD=$#
  _dts "$dts" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
  echo "${COMPREPLY[*]}"
}
# completes EXPECTED WORD...
completes() { [[ $(offers "${@:2}") == "$1" ]] || fail "'${*:2}' completes to '$(offers "${@:2}")'"; }

# shellcheck source=packaging/completion.sh
source "$prefix/share/bash-completion/completions/dts"
completes 'drill doctor drain' d
completes 'drill doctor drain' --config a.yaml d
completes 'drill doctor drain' help d
completes --version --v
completes '--html --hosts --help' drill a.yaml --h
completes '' --config d
completes '' drill d
completes --config run --c
completes '' run -- ls --c
[[ $(offers run -- timeou) == *timeout* ]] || fail "dts run completes no program"

# Every option of every command is completed, and has an entry in that command's part of the page.
for command in $(offers ''); do
  part=$(sed 's/\\[&]//g; s/\\-/-/g' "$prefix/share/man/man1/dts.1" |
    sed -n "/^.SS dts $command /,/^.RE/p")
  [[ -n $part ]] || fail "dts.1 lacks $command"
  for option in $("$dts" "$command" --help | grep -oE '^  --[^ ]+'); do
    [[ " $(offers "$command" -) " == *" $option "* ]] || fail "$command $option is not completed"
    [[ $option == --config || $part == *".B $option"* ]] || fail "dts.1 lacks $command $option"
  done
done
