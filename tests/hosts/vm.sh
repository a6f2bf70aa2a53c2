#!/usr/bin/env bash
# Runs system tests as an ordinary user on Debian's own kernel with cgroup v2, in QEMU: software emulation, no network
# device, and this machine's files shared read-only. The argument is a regular expression for the tests' names.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
work=$root/build/vm
pattern=${1:-'^As/(Containment|Seccomp|Verdicts|Ending|Hosts|Overlays)\..*/user$|Repositories.IsClean.*/user$'}
# Too slow under emulation.
left_out=KilledAsItStarts

fetch_kernel() {
  local package
  apt-cache show linux-image-amd64 >/dev/null 2>&1 || apt-get -qq update
  package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
  echo "vm: downloading $package into $work" >&2
  rm -rf "$work" && mkdir -p "$work/unpacked" && cd "$work"
  apt-get -qq -o APT::Sandbox::User=root download "$package"
  dpkg-deb --fsys-tarfile ./*.deb | tar -x -C unpacked --wildcards './boot/vmlinuz-*' \
    '*/kernel/fs/*' '*/kernel/net/9p/*' '*/kernel/drivers/virtio/*'
  rm ./*.deb
  mv unpacked/boot/vmlinuz-* kernel
}

make_initramfs() {
  local tree=$work/initramfs module
  rm -rf "$tree" && mkdir -p "$tree"/{bin,host}
  cp /bin/busybox "$tree/bin/"
  # In the order they load. One that is missing is built in.
  for module in virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache 9pnet \
    9pnet_virtio 9p overlay; do
    find "$work/unpacked" -name "$module.ko*" -exec cp {} "$tree/" \; -printf '/%f\n'
  done >"$tree/modules"
  echo "$root" >"$tree/project"
  "$root/build/tests/entomb_tests" --gtest_list_tests | awk '/^[^ ]/ { suite = $1 } /^ / { print suite $1 }' |
    grep -E "$pattern" | grep -vE "$left_out" | paste -sd: >"$tree/filter"
  install -m 755 "$root/tests/hosts/vm_init.sh" "$tree/init"
  (cd "$tree" && find . | cpio --quiet -o -H newc) >"$work/initramfs.cpio"
}

if [[ $(uname -m) != x86_64 ]] || ! grep -qx ID=debian /etc/os-release; then
  echo "vm: this lane needs Debian on x86-64, and did not run" >&2
  exit 0
fi
[[ -f $work/kernel ]] || fetch_kernel
make_initramfs
share=local,security_model=none,readonly=on,multidevs=remap
timeout 1200 qemu-system-x86_64 -accel tcg -smp 2 -m 2G -nodefaults -display none -no-reboot -serial stdio \
  -kernel "$work/kernel" -initrd "$work/initramfs.cpio" -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
  -virtfs "$share,path=/,mount_tag=host" -virtfs "$share,path=$root,mount_tag=checkout" </dev/null |
  tr -d '\r' | tee "$work/log"
grep -qx 'vm: the tests passed' "$work/log"
