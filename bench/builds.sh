#!/usr/bin/env bash
# Times `entomb build` beside buildah.
# Usage: builds.sh FOLDER ENTOMB ROOT_TAR. For each turn it prints: MEASURE ENTOMB'S_SECONDS BUILDAH'S_SECONDS.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/peer.sh
source "$(dirname "$0")/peer.sh"
entomb=$1
cd "$folder"

peer import --quiet - localhost/debian <"$2"
peer save --quiet --output image.tar localhost/debian
"$entomb" image pull --state state docker-archive:image.tar debian &>/dev/null

mkdir steps files
{
  echo FROM debian
  for step in {1..30}; do echo "RUN echo $step >/file$step"; done
} >steps/Dockerfile
printf '%s\n' 'FROM debian' 'COPY . /app' >files/Dockerfile
for part in {1..200}; do
  mkdir "files/$part" && head -c 300K /dev/urandom | base64 -w0 | split -b 4K - "files/$part/"
done

# turn MEASURE [FLAG] CONTEXT
turn() {
  local ours theirs
  sync
  ours=$(seconds_of "$entomb" build --state state --quiet --tag built "${@:2}")
  sync
  theirs=$(seconds_of peer_build --tag built "${@:2}")
  echo "$1 $ours $theirs"
}

for _ in {1..3}; do
  turn uncached --no-cache steps
  turn cached steps
  turn context --no-cache files
done
