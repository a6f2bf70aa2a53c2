#!/usr/bin/env bash
# debian.sh systemd|runc: boots Debian with systemd in QEMU, with Entomb installed, and runs guest/LANE_checks.sh there.
set -euo pipefail

lane=$1
# shellcheck source=tests/hosts/qemu.sh
source "$(dirname "$0")/qemu.sh"
# shellcheck source=tools/packages.sh
source "$root/tools/packages.sh"

release=bookworm
packages=systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,login,passwd,uidmap,jq
# The shipped profiles need AppArmor 4.
[[ $lane != runc ]] || release=trixie packages+=,runc,apparmor,mount

begin_initramfs debian_init.sh "${sandbox_modules[@]}"
image=$work/$release-$(cksum <<<"$packages" | cut -d' ' -f1).tar
if [[ ! -f $image ]]; then
  echo "$lane: installing Debian $release into $image" >&2
  as_root mmdebstrap --quiet --variant=essential --include="$packages" \
    --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' "$release" - >"$image.part"
  mv "$image.part" "$image"
fi
ln "$image" "$tree/debian.tar"

added=$tree/added
cmake --install "$root/build" --prefix "$added/usr/local" >/dev/null
rm -r "${added:?}"/usr/local/{include,lib}
mkdir -p "$added/opt"
cp -r "$root/tests/hosts/guest" "$added/opt/checks"
echo "$lane" >"$added/opt/checks/lane"
[[ $lane != runc ]] || /usr/bin/python3 "$root/tests/hosts/oci_configs.py" "$root/packaging" "$added/opt/configs"
boot -m 2G # The root is in memory, twice while it is unpacked.
