#!/usr/bin/env bash
# Times podman on an agent's whole sandbox: start a container, run ten commands in it, and remove it.
# Usage: podman.sh FOLDER COUNT AT_ONCE <ROOT_TAR. It prints seconds.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/peer.sh
source "$(dirname "$0")/peer.sh"
count=$1 at_once=$2

whole_sandbox() {
  peer_run --detach --name "sandbox$1" localhost/debian sleep infinity
  for _ in {1..10}; do peer exec "sandbox$1" /usr/bin/true; done
  peer rm --force --time 0 "sandbox$1"
}
export -f whole_sandbox

peer image exists localhost/debian || peer import --quiet - localhost/debian
whole_sandbox 0 # The first one fills podman's caches.
# shellcheck disable=SC2016
seq "$count" | seconds_of xargs --max-args 1 --max-procs "$at_once" bash -ec 'whole_sandbox "$0"'
