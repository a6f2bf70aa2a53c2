#!/usr/bin/env bash
# Times podman with crun on an agent's whole sandbox: start a container, run ten commands in it, and remove it.
# Usage, as root: podman.sh FOLDER COUNT AT_ONCE <ROOT_TAR. It keeps its storage in FOLDER, and prints seconds.
set -euo pipefail

# In namespaces of its own podman has no network, and none of its mounts and processes outlives this script.
[[ $1 == --inside ]] || exec unshare --mount --net --pid --fork --kill-child --mount-proc "$0" --inside "$@"

export folder=$2
count=$3 at_once=$4

# Podman writes to these whatever its flags say.
for place in /run /dev/shm /var/lib; do mount -t tmpfs tmpfs "$place"; done
# crun refuses a host that has cgroup v1 and v2 mixed.
if mountpoint --quiet /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi

peer() {
  podman --root "$folder/storage" --runroot /run/storage --tmpdir /run/libpod --network-config-dir /run/networks \
    --storage-driver overlay --runtime crun --cgroup-manager cgroupfs --events-backend none "$@" >/dev/null
}

# Podman's default limits on files and processes may be more than the host allows.
whole_sandbox() {
  peer run --detach --name "sandbox$1" --pull never --network none --cgroups disabled \
    --ulimit nofile=1024 --ulimit nproc=1024 localhost/debian sleep infinity
  for _ in {1..10}; do peer exec "sandbox$1" /usr/bin/true; done
  peer rm --force --time 0 "sandbox$1"
}
export -f peer whole_sandbox

peer image exists localhost/debian || TMPDIR=$folder peer import --quiet - localhost/debian
whole_sandbox 0 # The first one fills podman's caches.
start=$EPOCHREALTIME
# shellcheck disable=SC2016
seq "$count" | xargs --max-args 1 --max-procs "$at_once" bash -ec 'whole_sandbox "$0"'
awk "BEGIN { print $EPOCHREALTIME - $start }"
