# shellcheck shell=bash disable=SC2154
# Builds SoftiWARP, which Debian's kernel leaves out, from Debian's source. Needs no privileges.
# Sourced by image.sh.

siw_files=(iwarp.h siw.h siw_{cm,mem,verbs}.h siw_{cm,cq,main,mem,qp,qp_rx,qp_tx,verbs}.c)
# shellcheck disable=SC2034  # For image.sh.
siw_needs=(crc32c_generic libcrc32c ib_core)

# download_siw RELEASE [APT_OPTION...]: leaves that kernel's source and headers in this directory.
download_siw() {
  local release=$1 series=${1%.*} version
  shift
  version=$(apt-cache "$@" show "linux-headers-$release" | awk '/^Version:/ && !n++ {print $2}')
  [[ -n $version ]] && apt-get "$@" download "linux-headers-"{"$release","${release%-*}-common"} \
    "linux-kbuild-$series" "linux-source-$series=$version"
}

# unpack_siw SERIES: with its files named, tar stops at the last, halfway through the source.
unpack_siw() {
  tar -x --occurrence --strip-components=4 \
    "${siw_files[@]/#/linux-source-$1/drivers/infiniband/sw/siw/}" < <(
    exec 2>/dev/null
    dpkg-deb --fsys-tarfile linux-source-*.deb | tar -xO "./usr/src/linux-source-$1.tar.xz" |
      xz -dc -T0
  )
}

# build_siw KERNEL_DIR: leaves siw.ko there.
build_siw() (
  local release=${1##*/linux-} headers=$cache/partial/usr/src/linux-headers package unpacking
  rm -rf "$cache/partial"
  mkdir -p "$cache/partial"
  cd "$cache/partial" || exit
  say "downloading Debian's kernel source and headers (155 MB, once) to build siw"
  with_apt_lists download_siw "$release" ||
    die "cannot download the source of Linux $release; if Debian has moved on, delete $1"
  say "building siw"
  unpack_siw "${release%.*}" &
  unpacking=$!
  for package in linux-{headers,kbuild}-*.deb; do dpkg-deb -x "$package" .; done
  wait "$unpacking" || die "cannot find siw in the source of Linux $release"
  # As one unit, the kernel's headers are compiled once instead of eight times.
  (cd siw && printf '#include "%s"\n' siw_*.c >siw.c && echo 'obj-m := siw.o' >Kbuild)
  make -s -C "$headers-${release%-*}-common" O="$headers-$release" M="$PWD/siw" \
    KERNELRELEASE="$release" CONFIG_DEBUG_INFO= CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2 ||
    die "cannot build siw"
  mv siw/siw.ko "$1/"
  rm -rf "$cache/partial"
)
