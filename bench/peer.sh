# shellcheck shell=bash
# Sourced by the scripts that run buildah, or podman with crun, as root. Their first argument is a folder for podman's storage.

# In namespaces of its own podman has no network, and none of its mounts and processes outlives the script.
[[ $1 == --inside ]] || exec unshare --mount --net --pid --fork --kill-child --mount-proc "$0" --inside "$@"
export folder=$2
shift 2

# Podman writes to these whatever its flags say.
for place in /run /dev/shm /var/lib; do mount -t tmpfs tmpfs "$place"; done
# crun refuses a host that has cgroup v1 and v2 mixed.
if mountpoint --quiet /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi

peer() {
  TMPDIR=$folder podman --root "$folder/storage" --runroot /run/storage --tmpdir /run/libpod \
    --network-config-dir /run/networks --storage-driver overlay --runtime crun --cgroup-manager cgroupfs \
    --events-backend none "$@" >/dev/null
}

# Podman's default limits on files and processes may be more than the host allows.
peer_run() { peer run --pull never --network none --cgroups disabled --ulimit nofile=1024 --ulimit nproc=1024 "$@"; }
export -f peer peer_run

# It shares podman's storage. In a chroot its steps need no cgroup, and start sooner than under crun.
peer_buildah() { TMPDIR=$folder buildah --root "$folder/storage" --runroot /run/storage --storage-driver overlay "$@"; }
peer_build() { peer_buildah build --quiet --layers --format docker --isolation chroot --pull-never "$@"; }

seconds_of() {
  local start=$EPOCHREALTIME
  "$@" >/dev/null
  awk "BEGIN { print $EPOCHREALTIME - $start }"
}
