# shellcheck shell=bash
# Which file goes where. Run from the repository's root, after `bazel build //packaging`.
#
# Each part takes PREFIX, and LIBDIR relative to it.

umask 022
version=$(sed -n 's/^#define DTS_VERSION "\(.*\)"$/\1/p' include/dts/version.h)
soname=$(objdump -p bazel-bin/packaging/libdts.so | awk '$1 == "SONAME" { print $2 }')

# put DIRECTORY FILE...
put() { install -D -m 644 -t "$@"; }
# write FILE: from standard input.
write() { install -D -m 644 /dev/stdin "$1"; }

install_library() {
  write "$1/$2/libdts.so.$version" <bazel-bin/packaging/libdts.so
  ln -sfn "libdts.so.$version" "$1/$2/$soname"
}

# PKG_CONFIG_PREFIX, the third argument, is by default wherever dts.pc is found.
install_development() {
  local template up
  up=$(realpath -sm --relative-to="/$2" /)
  local values=(-e "s|@VERSION@|$version|; s|@SONAME@|$soname|; s|@LIBDIR@|$2|; s|@UP@|$up|"
    -e "s|@PREFIX@|${3:-\${pcfiledir\}/../$up}|")
  put "$1/include/dts" include/dts/*.h
  sed "${values[@]}" packaging/dts.pc.in | write "$1/$2/pkgconfig/dts.pc"
  for template in dts-config.cmake dts-config-version.cmake; do
    sed "${values[@]}" "packaging/$template.in" | write "$1/$2/cmake/dts/$template"
  done
  ln -sfn "$soname" "$1/$2/libdts.so"
}

# The shim and the provider are in lib/dts whatever LIBDIR is, since `dts run` looks there.
install_command() {
  local file
  install -D -t "$1/bin" bazel-bin/tools/cli/dts tools/qualify/dts-qualify
  put "$1/lib/dts" bazel-bin/frontends/{preload/libdts_preload.so,libfabric/libdts-fi.so}
  install -t "$1/lib/dts" bazel-bin/frontends/preload/dts-helper
  install bazel-bin/tests/conformance/roce_test "$1/lib/dts/dts-conformance"
  awk -v dts=bazel-bin/tools/cli/dts -v version="$version" -f packaging/manual.awk |
    write "$1/share/man/man1/dts.1"
  write "$1/share/bash-completion/completions/dts" <packaging/completion.sh

  put "$1/share/dts" configs/*.yaml
  put "$1/share/dts/drills" configs/drills/*.yaml
  put "$1/share/dts/prometheus" configs/prometheus/alerts.yaml
  put "$1/share/dts/grafana" configs/grafana/dts.json
  put "$1/share/dts/systemd" configs/systemd/*.service

  # As in the repository, so that the pages' links work.
  put "$1/share/doc/dts" README.md CHANGELOG.md LICENSE packaging/copyright
  ln -sfn ../../dts "$1/share/doc/dts/configs"
  find docs examples -type f ! -name BUILD ! -name '*.sh' | while IFS= read -r file; do
    write "$1/share/doc/dts/$file" <"$file"
  done
}

# install_python DIRECTORY: one on Python's path.
install_python() {
  put "$1/dts" frontends/python/dts/{*.py,*.pyi,py.typed} bazel-bin/frontends/python/dts/_native.so
}
