#!/bin/sh
# Runs a command, as root, where the tests can make cgroups with controllers. On cgroup v1 and in the root of v2 that
# is anywhere. Elsewhere it takes a scope from systemd and steps aside into a leaf, as Entomb itself does.
set -eu
own=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
if [ -f "$own/cgroup.type" ] && ! grep -qE '^[0-9]+:(memory|pids):' /proc/self/cgroup; then
  if [ -d /run/systemd/system ] && [ -z "${ENTOMB_TEST_SCOPE:-}" ]; then
    ENTOMB_TEST_SCOPE=1 exec systemd-run --quiet --scope -p Delegate=yes "$0" "$@"
  fi
  mkdir -p "$own/entomb.supervisor"
  echo 0 >"$own/entomb.supervisor/cgroup.procs"
  echo '+memory +pids +cpu' >"$own/cgroup.subtree_control"
fi
exec "$@"
