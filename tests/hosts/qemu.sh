# shellcheck shell=bash
# Boots Debian's own kernel in QEMU, with software emulation and no network device. Set $lane before sourcing this.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$root/build/vm
tree=$work/${lane:?}
emulator=(qemu-system-x86_64)
console=ttyS0
kernel=$work/kernel
sandbox_modules=(overlay crc32c_generic libcrc32c nfnetlink nfnetlink_log nf_tables nf_defrag_ipv{4,6} nf_conntrack nf_nat
  nf_socket_ipv{4,6} nft_{chain_nat,ct,log,redir,socket} veth)
# shellcheck disable=SC2034
sharing_modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache 9pnet
  9pnet_virtio 9p "${sandbox_modules[@]}")
module_folders=('*/kernel/'{fs,net/9p,drivers/virtio,net/netfilter,net/ipv{4,6}/netfilter,crypto,lib}'/*' '*/veth.ko*')

fetch_kernel() (
  apt-cache show linux-image-amd64 >/dev/null 2>&1 || apt-get -qq update
  package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
  echo "$lane: downloading $package into $work" >&2
  rm -rf "$work" && mkdir -p "$work/unpacked" && cd "$work" || exit
  apt-get -qq -o APT::Sandbox::User=root download "$package"
  dpkg-deb --fsys-tarfile ./*.deb | tar -x -C unpacked --wildcards './boot/vmlinuz-*' "${module_folders[@]}"
  rm ./*.deb
  mv unpacked/boot/vmlinuz-* kernel
)

# Debian 13's kernel, in place of the one of this host's release.
use_newer_kernel() {
  work=$root/build/$lane
  tree=$work/initramfs
  kernel=$work/kernel
  [[ ! -f $kernel ]] || return 0
  echo "$lane: unpacking Debian 13's kernel into $work" >&2
  rm -rf "$work" && mkdir -p "$work/unpacked"
  as_root mmdebstrap --quiet --variant=extract --include=linux-image-amd64 trixie - |
    tar -x -C "$work/unpacked" --wildcards './boot/vmlinuz-*' "${module_folders[@]}"
  mv "$work"/unpacked/boot/vmlinuz-* "$kernel"
}

# begin_initramfs INIT MODULE...: makes $tree, for x86-64.
begin_initramfs() {
  if [[ $(uname -m) != x86_64 ]] || ! grep -qx ID=debian /etc/os-release; then
    echo "$lane: this lane needs Debian on x86-64, and did not run" >&2
    [[ $lane == vm ]] # The others were asked for by name.
    exit
  fi
  [[ -f $kernel ]] || fetch_kernel
  fill_initramfs /bin/busybox "$work/unpacked" "$@"
}

# fill_initramfs BUSYBOX MODULE_FOLDER INIT MODULE...: the modules are in the order they load. One that is missing is
# built in.
fill_initramfs() {
  local busybox=$1 module_folder=$2 init=$3 module
  shift 3
  rm -rf "$tree" && mkdir -p "$tree"/{bin,host}
  cp "$busybox" "$tree/bin/"
  install -m 755 "$root/tests/hosts/guest/$init" "$tree/init"
  for module; do
    find "$module_folder" -name "$module.ko*" -exec cp {} "$tree/" \; -printf '/%f\n'
  done >"$tree/modules"
}

# boot QEMU_FLAG...: boots $tree, and succeeds if the guest says that its tests passed.
boot() {
  (cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$tree.cpio"
  timeout 1200 "${emulator[@]}" -accel tcg -smp 2 -nodefaults -display none -no-reboot -serial stdio \
    -kernel "$kernel" -initrd "$tree.cpio" \
    -append "console=$console loglevel=3 panic=-1 mitigations=off TERM=dumb" "$@" </dev/null |
    stdbuf -oL tr -d '\r' | tee "$tree.log"
  rm -rf "$tree" "$tree.cpio"
  grep -qx "$lane: the tests passed" "$tree.log"
}

# write_test_task REGEX [EMULATOR...] PROGRAM: has vm_init.sh run those of the program's tests that match.
write_test_task() {
  local too_slow="KilledAsItStarts|StdinStreams" filter
  filter=$("${@:2}" --gtest_list_tests | awk '/^[^ ]/ { suite = $1 } /^ / { print suite $1 }' |
    grep -E "$1" | grep -vE "$too_slow" | paste -sd:)
  echo "'${*: -1}' --gtest_color=no --gtest_filter='$filter'" >"$tree/task"
}

# boot_with_shares FOLDER: boots vm_init.sh with that folder as its root, and the checkout in its place, both read-only.
boot_with_shares() {
  local share=local,security_model=none,readonly=on,multidevs=remap
  [[ $1 == / ]] || as_root mkdir -p "$1$root"
  echo "$root" >"$tree/project"
  echo "$lane" >"$tree/lane"
  boot -m 2G -virtfs "$share,path=$1,mount_tag=host" -virtfs "$share,path=$root,mount_tag=checkout"
}
