#!/usr/bin/env bash
# Cross-builds Entomb and its tests for arm64, and runs the containment tests as an ordinary user on Debian's arm64
# kernel, in QEMU. The argument is a regular expression for other tests' names.
set -euo pipefail

lane=arm64
# shellcheck source=tests/hosts/qemu.sh
source "$(dirname "$0")/qemu.sh"
# shellcheck source=tools/packages.sh
source "$root/tools/packages.sh"
pattern=${1:-'^As/(Containment|Seccomp|Verdicts)\..*/user$|^As/Commands.AreAsContained.*/user$|^Allowlist'}

# One tree has the libraries to build with, the programs that the tests run, and the kernel.
work=$root/build/arm64
tree=$work/initramfs
guest=$work/debian
packages=(liburing-dev libseccomp-dev "$boost" libfmt-dev libcli11-dev nettle-dev libsqlite3-dev libtomlplusplus-dev
  libarchive-dev libzstd-dev zlib1g-dev liblzma-dev libbz2-dev
  libc-ares-dev libnftnl-dev libmnl-dev musl-dev libgmock-dev libbenchmark-dev linux-image-arm64 busybox-static
  base-files bash coreutils dash findutils grep hostname perl-base procps python3 sed util-linux)

unpack_debian() {
  echo "$lane: unpacking Debian for arm64 into $guest" >&2
  rm -rf "$guest.part" && mkdir -p "$guest.part"/{usr/{bin,sbin,lib},dev,proc,sys}
  ln -s usr/bin usr/sbin usr/lib "$guest.part"
  as_root mmdebstrap --quiet --variant=extract --skip=check/empty,check/qemu --architectures=arm64 \
    --include="${packages[*]}" bookworm "$guest.part"
  # The linker runs on this host, where an absolute link would lead out of the tree.
  find "$guest.part/usr/lib" -lname '/*' -printf '%p %l\n' |
    while read -r link target; do as_root ln -sfnr "$guest.part$target" "$link"; done
  mv "$guest.part" "$guest"
}

[[ -d $guest ]] || unpack_debian
cmake -S "$root" -B "$work/build" -G Ninja --log-level=WARNING -DENTOMB_DEVELOP=ON -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_SYSROOT="$guest" \
  -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64-static;-L;$guest" \
  -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY
cmake --build "$work/build" --parallel "$(nproc)" --target entomb_tests

emulator=(qemu-system-aarch64 -machine virt -cpu cortex-a72)
console=ttyAMA0
kernel=$(echo "$guest"/boot/vmlinuz-*)
fill_initramfs "$guest/bin/busybox" "$guest/usr/lib/modules" vm_init.sh "${sharing_modules[@]}"
write_test_task "$pattern" qemu-aarch64-static -L "$guest" "$work/build/tests/entomb_tests"
boot_with_shares "$guest"
