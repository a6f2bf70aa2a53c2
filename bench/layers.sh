#!/usr/bin/env bash
# Times Entomb's command line beside podman's, on saving, forking and pulling.
# Usage: layers.sh FOLDER ENTOMB ROOT_TAR. For each turn it prints: MEASURE ENTOMB'S_SECONDS PODMAN'S_SECONDS.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/peer.sh
source "$(dirname "$0")/peer.sh"
entomb=$1 debian=$2
cd "$folder"

# Gives both the tar on stdin as an image of this name.
import() {
  peer import --quiet - "localhost/$1"
  peer save --quiet --output image.tar "localhost/$1"
  "$entomb" image pull docker-archive:image.tar "$1" 2>/dev/null >&2
  rm image.tar
}

# Opens `box` and `container` on this image. Each turn then runs `script` in both.
open_both() {
  box=$("$entomb" open --image "$1" --user root) container=$1-$RANDOM
  peer_run --detach --name "$container" "localhost/$1" sleep infinity
}

in_both() {
  "$entomb" exec "$box" -- sh -c "$1"
  peer exec "$container" sh -c "$1"
}

time_saves() {
  open_both "$1"
  for turn in {1..9}; do
    in_both "echo $turn >/file"
    echo "save-$1 $(seconds_of "$entomb" snapshot "$box" saved) $(seconds_of peer commit --quiet "$container" saved)"
  done
}

fork_ours() { "$entomb" exec "$("$entomb" fork "$box")" -- true; }
fork_theirs() { peer commit --quiet "$container" forked && peer_run localhost/forked true; }

time_forks() {
  open_both debian
  for _ in {1..9}; do
    in_both 'mkdir -p /work && cd /work && head -c 10M /dev/urandom | split -b 100K'
    echo "fork $(seconds_of fork_ours) $(seconds_of fork_theirs)"
  done
}

# The files are text that gzip shrinks by a quarter. Entomb's helpers and their page cache must fit in 256 MiB.
time_pulls() {
  local image=127.0.0.1:5000/large:1
  ip link set lo up
  printf 'version: 0.1\nstorage: {filesystem: {rootdirectory: registry}}\nhttp: {addr: "127.0.0.1:5000"}\n' >registry.yml
  docker-registry serve registry.yml &>/dev/null &
  mkdir large
  head -c 1536M /dev/urandom | base64 -w0 | split -b 1M -a 4 - large/
  tar -cC large . | peer import --quiet - "$image"
  peer push --quiet --tls-verify=false "$image"
  rm -r large
  for _ in {1..3}; do
    peer rmi "$image"
    rm -rf pulled
    sync
    ours=$(seconds_of env -u ENTOMB_SOCKET "$entomb" image pull --state pulled --total-memory 256MiB "docker://$image" 2>/dev/null)
    sync
    echo "pull $ours $(seconds_of peer pull --quiet --tls-verify=false "$image")"
  done
}

export ENTOMB_SOCKET=socket
"$entomb" serve --socket socket --state state 2>/dev/null &
server=$!
until [[ -S socket ]]; do sleep 0.01; done
import debian <"$debian"
mkdir many && tar -xf "$debian" -C many && (cd many/opt && seq 200000 | xargs touch)
tar -cC many . | import many
rm -r many
sync

time_saves debian
time_saves many
time_forks
kill "$server" && kill -INT "$server" && wait "$server"
time_pulls
