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
[[ ${1:-} ]] || pattern+='|(Partners.(Talk|FilesOf)|Terminals.NeedNone|StdoutArtifact.NoFile|FullMemory.(Sandbox|Hog)|Caches.NoLink|Transfers.NoLink).*/user$'
[[ ${1:-} ]] || pattern+='|Containment.(HostFile|EveryNamespace).*/(warm|inner_root)$|Seccomp.ClosedCalls.*/inner_root$'

begin_initramfs vm_init.sh "${sharing_modules[@]}"
if [[ $pattern == --bench ]]; then
  cp "$root/tests/hosts/guest/vm_bench.sh" "$tree/task"
else
  write_test_task "$pattern" "$root/build/tests/entomb_tests"
fi
boot_with_shares /
