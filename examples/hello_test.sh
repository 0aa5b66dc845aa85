#!/bin/bash
# The first example prints what it sent, and stays short enough for the README.
set -euo pipefail

output=$(examples/hello)
[[ $output == 'hello over dts' ]] || { echo "it printed: $output"; exit 1; }
[[ $(<README.md) == *"$(<examples/hello.cc)"* ]] || { echo 'the README shows another'; exit 1; }
(($(wc -l <examples/hello.cc) <= 15)) || { echo 'it is longer than 15 lines'; exit 1; }
