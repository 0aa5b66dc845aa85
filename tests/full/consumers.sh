#!/usr/bin/env bash
# CMake projects, an Asio program and the examples build against an installation, each installed
# header stands alone, and man and the manual's links work there.
cd "$(dirname "$0")/../.." || exit
source tests/consumers/steps.sh

install_and_move
with_cmake "$work/prefix" CXX hello.cc
with_cmake "$work/prefix" C hello.c
with_pkg_config "$work/prefix/lib" hello_asio.cc g++ -std=c++20

# Between them they use both levels of the API, so a symbol that libdts.so hides fails to link.
for example in adopt.cc copy/with_dts.cc blockstore/{server,client}.cc; do
  env -C "$work/prefix" g++ -std=c++20 -Iinclude "share/doc/dts/examples/$example" -Llib -ldts \
    -o "$work/example"
done

for header in "$work"/prefix/include/dts/*.h; do
  echo "#include <dts/${header##*/}>" |
    env -C "$work" g++ -std=c++20 -Wall -Wextra -Werror -Iprefix/include -fsyntax-only -xc++ -
done

warnings=$(man --warnings -M "$work/prefix/share/man" dts 2>&1 >/dev/null)
[[ -z $warnings ]] || fail "$warnings"
find "$work/prefix/share/doc" -name '*.md' -exec python3 -B tools/dev.d/links.py {} +
