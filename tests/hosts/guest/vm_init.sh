#!/bin/busybox sh
# shellcheck shell=dash
# PID 1 of the machine that vm.sh or arm64.sh boots. It runs the script /task, in the checkout.
set -e
/bin/busybox --install -s /bin
while read -r module; do insmod "$module"; done </modules
project=$(cat /project)
options=ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000
mount -t 9p -o "$options" host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t cgroup2 -o nsdelegate cgroup2 /host/sys/fs/cgroup
mount -t devtmpfs dev /host/dev
mkdir /host/dev/pts
ln -s /proc/self/fd /host/dev/fd
mount -t devpts devpts /host/dev/pts
mount -t tmpfs tmpfs /host/tmp
mount -t tmpfs tmpfs /host/run
mount -t tmpfs tmpfs /host/var/tmp
mkdir -p "/host$project"
mount -t 9p -o "$options" checkout "/host$project"
echo '+memory +pids +cpu' >/host/sys/fs/cgroup/cgroup.subtree_control
ip link set lo up
cp /bin/busybox /task /host/run/
# shellcheck disable=SC2016
exec switch_root /host /bin/sh -c 'echo "$1: Linux $(uname -rm)"
  cd "$0" && /bin/sh /run/task && echo "$1: the tests passed"
  /run/busybox poweroff -f' "$project" "$(cat /lane)"
