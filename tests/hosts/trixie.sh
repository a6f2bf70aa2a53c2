#!/usr/bin/env bash
# Runs ./dev build on a copy of the source in a fresh Debian 13, which so installs its own packages. The program is
# static, so it is then tried on this host.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tools/packages.sh
source "$root/tools/packages.sh"

work=$root/build/trixie
mkdir -p "$work"
sources . | tar -c -C "$root" --null --ignore-failed-read -T - --transform 's,^,entomb/,S' -f "$work/source.tar"
# shellcheck disable=SC2016
as_root mmdebstrap --quiet --variant=apt --customize-hook="tar-in '$work/source.tar' /" \
  --customize-hook='chroot "$1" /entomb/dev build' --customize-hook="download /entomb/build/entomb '$work/entomb'" \
  trixie /dev/null
as_root chmod +x "$work/entomb"
as_root "$root/tests/hosts/delegated.sh" "$work/entomb" doctor --json |
  python3 -c 'import json, sys; sys.exit([c for c in json.load(sys.stdin)["checks"] if c["status"] != "ok"] or None)'
echo "trixie: it builds, and every check of the doctor passes"
