#!/usr/bin/env bash
# Runs system tests as an ordinary user on Debian's own kernel with cgroup v2, in QEMU, with this machine's files shared
# read-only. The argument is a regular expression for the tests' names, or --bench to run benchmarks in their place.
# With --newer before it, the kernel is Debian 13's, on which a resident init keeps its cgroup.
set -euo pipefail

lane=vm
if [[ ${1:-} == --newer ]]; then lane=vm13 && shift; fi
# shellcheck source=tests/hosts/qemu.sh
source "$(dirname "$0")/qemu.sh"
# shellcheck source=tools/packages.sh
source "$root/tools/packages.sh"
pattern=${1:-'^As/(Containment|Seccomp|Verdicts|Ending|Hosts|OuterMemory|Quotas|Overlays|Commands|OrdinarySystem|StdinFiles)\..*/user$|Repositories.IsClean.*/user$'}
[[ ${1:-} ]] || pattern+='|Doctor\.(FixFor|Filtered|Ubuntu|AContainer)|SandboxLife\.(IsLost|Needs)|Residence\.(NoTraceOfPids|NoTraceOfRoute|Counters|EachJob)'
[[ ${1:-} ]] || pattern+='|WarmTemplates.NoJobChanges.*/user$|ImageRoots.(NoLink|RootOn).*/user$'
[[ ${1:-} ]] || pattern+='|(Partners.(Talk|FilesOf)|Terminals.NeedNone|StdoutArtifact.NoFile|FullMemory.(Sandbox|Hog)|Caches.NoLink|Transfers.NoLink).*/user$'
[[ ${1:-} ]] || pattern+='|Containment.(HostFile|EveryNamespace).*/(warm|inner_root)$|Seccomp.ClosedCalls.*/inner_root$|Users.(NoIdInside|FilesOfAny).*/user$'
[[ ${1:-} ]] || pattern+='|KeptGroup.Stays|DirectForAll.*/user$'
if [[ $lane == vm13 ]]; then
  use_newer_kernel
  pattern=${1:-'^As/(KeptGroup|Residence|Reuse|Verdicts|OuterMemory|OrdinarySystem)\..*/user$'}
fi

begin_initramfs vm_init.sh "${sharing_modules[@]}"
if [[ $pattern == --bench ]]; then
  cp "$root/tests/hosts/guest/vm_bench.sh" "$tree/task"
else
  write_test_task "$pattern" "$root/build/tests/entomb_tests"
fi
boot_with_shares /
