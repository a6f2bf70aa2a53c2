#!/usr/bin/env bash
# Runs system tests as an ordinary user on Debian's own kernel with cgroup v2, in QEMU, with this machine's files shared
# read-only. The argument is a regular expression for the tests' names, or --bench to run benchmarks in their place.
set -euo pipefail

lane=vm
# shellcheck source=tests/hosts/qemu.sh
source "$(dirname "$0")/qemu.sh"
pattern=${1:-'^As/(Containment|Seccomp|Verdicts|Ending|Hosts|OuterMemory|Quotas|Overlays|Commands|OrdinarySystem|StdinFiles)\..*/user$|Repositories.IsClean.*/user$'}
[[ ${1:-} ]] || pattern+='|Doctor\.(FixFor|Filtered|Ubuntu|AContainer)|SandboxLife\.(IsLost|Needs)|Residence\.(NoTraceOfPids|NoTraceOfRoute|Counters|EachJob)'
[[ ${1:-} ]] || pattern+='|WarmTemplates.NoJobChanges.*/user$|ImageRoots.(NoLink|RootOn).*/user$'
# Too slow under emulation.
left_out="KilledAsItStarts|StdinStreams"

begin_initramfs vm_init.sh virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache \
  9pnet 9pnet_virtio 9p overlay
echo "$root" >"$tree/project"
if [[ $pattern == --bench ]]; then
  cp "$root/tests/hosts/guest/vm_bench.sh" "$tree/task"
else
  filter=$("$root/build/tests/entomb_tests" --gtest_list_tests | awk '/^[^ ]/ { suite = $1 } /^ / { print suite $1 }' |
    grep -E "$pattern" | grep -vE "$left_out" | paste -sd:)
  echo "build/tests/entomb_tests --gtest_color=no --gtest_filter='$filter'" >"$tree/task"
fi
share=local,security_model=none,readonly=on,multidevs=remap
boot -m 2G -virtfs "$share,path=/,mount_tag=host" -virtfs "$share,path=$root,mount_tag=checkout"
