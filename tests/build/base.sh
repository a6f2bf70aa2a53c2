#!/usr/bin/env bash
# Makes the image that the Dockerfiles in cases/ call `base`, as oci:FOLDER:it. Usage: base.sh FOLDER
set -euo pipefail
umask 022
mkdir -p "$1.root"/{usr/bin,etc} && mkdir -m 700 "$1.root/root" && mkdir -m 1777 "$1.root/tmp"
cp /bin/busybox "$1.root/usr/bin/sh"
ln -s usr/bin "$1.root/bin"
printf '%s\n' root:x:0:0::/root:/bin/sh alice:x:1001:1002::/home/alice:/bin/sh >"$1.root/etc/passwd"
printf '%s\n' root:x:0: staff:x:50:alice alice:x:1002: >"$1.root/etc/group"
tar --owner 0 --group 0 --numeric-owner -C "$1.root" -cf "$1.tar" .
# Buildah needs a history.
config='{"config": {"Cmd": ["sh"]}, "history": [{"created": "2020-01-01T00:00:00Z"}]}'
/usr/bin/python3 -I "$(dirname "$0")/../image/make_layout.py" "$1" "$config" "$1.tar" >/dev/null
