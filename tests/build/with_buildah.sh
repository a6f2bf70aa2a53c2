#!/usr/bin/env bash
# Builds each Dockerfile in cases/ with buildah, and checks that NAME.txt says what that gives. The tests hold Entomb to
# those files. With --record it writes them anew. Then it runs an image of Entomb's under podman.
# Usage, as root: with_buildah.sh FOLDER ENTOMB [--record]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=bench/peer.sh
source "$here/../../bench/peer.sh"
entomb=$1
cd "$folder"

"$here/base.sh" base
peer_buildah tag "$(peer_buildah pull --quiet oci:base:it)" base
"$here/context.sh" context
for file in "$here"/cases/*.Dockerfile; do
  peer_build --no-cache --build-arg GIVEN=given --tag built --file "$file" context >/dev/null
  rm -f built.tar
  peer_buildah push --quiet built docker-archive:built.tar
  python3 -I "$here/describe.py" built.tar >described
  if [[ ${2:-} == --record ]]; then cp described "${file%.Dockerfile}.txt"; fi
  diff described "${file%.Dockerfile}.txt"
  echo "agrees: ${file##*/}"
done

"$entomb" image pull --state state oci:base:it base >/dev/null
"$entomb" build --state state --quiet --tag built --file "$here/cases/users.Dockerfile" context >/dev/null
"$entomb" image export --state state built docker-archive:ours.tar >/dev/null
skopeo copy --quiet docker-archive:ours.tar docker-archive:named.tar:localhost/ours
peer load --quiet --input named.tar
# shellcheck disable=SC2016
peer_run localhost/ours sh -c '[ "$(id -u):$PWD" = 1001:/home/alice/work ] && [ -O made-by-alice ]'
echo "an exported image runs under podman"
