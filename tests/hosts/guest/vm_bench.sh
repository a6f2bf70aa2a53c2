#!/bin/sh
# Runs the latency and throughput rows as an ordinary user, with a delegated cgroup.
set -e
user=43210
group=/sys/fs/cgroup/bench
mkdir -p $group/self $group/jobs
echo '+memory +pids +cpu' >$group/cgroup.subtree_control
chown -R $user $group
echo 0 >$group/self/cgroup.procs
# The checkout may lie in a folder that only root can enter, and the benchmark knows its programs by their full paths.
checkout=$PWD
top=/$(echo "$checkout" | cut -d/ -f2)
mkdir /run/checkout
mount --bind . /run/checkout
if ! setpriv --reuid $user test -x "$checkout/build/entomb"; then
  mount -t tmpfs -o mode=755 tmpfs "$top"
  mkdir -p "$checkout"
  mount --bind /run/checkout "$checkout"
fi
ENTOMB_CGROUP=$group/jobs setpriv --reuid $user --regid $user --clear-groups \
  "$checkout/build/bench/entomb_compare" --brief latency throughput
