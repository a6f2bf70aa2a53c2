"""Writes an OCI layout with one image, tagged `it`: make_layout.py FOLDER CONFIG LAYER...

CONFIG is JSON to put over the image's configuration. A layer is a tar file, or lines of `KIND MODE PATH [MORE]`: `file`
with its text, `copy` with a host file, `zeros` with a size, `folder`, `link` and `hard` with a target, `device`
or `fifo`. A MODE may go on with `:UID:GID`.
"""

import gzip
import hashlib
import io
import json
import platform
import sys
import tarfile
from pathlib import Path

KINDS = {
    "folder": tarfile.DIRTYPE,
    "link": tarfile.SYMTYPE,
    "hard": tarfile.LNKTYPE,
    "device": tarfile.CHRTYPE,
    "fifo": tarfile.FIFOTYPE,
}
CONTENTS = {"file": str.encode, "copy": lambda path: Path(path).read_bytes(), "zeros": lambda size: bytes(int(size))}


def archive(layer: str) -> bytes:
    if layer.endswith(".tar"):
        return Path(layer).read_bytes()
    written = io.BytesIO()
    with tarfile.open(fileobj=written, mode="w") as tar:
        for line in layer.strip().splitlines():
            kind, mode, path, more = [*line.split(None, 3), ""][:4]
            entry = tarfile.TarInfo(path)
            mode, uid, gid = [*mode.split(":"), "0", "0"][:3]
            entry.mode, entry.uid, entry.gid, entry.devmajor, entry.devminor = int(mode, 8), int(uid), int(gid), 1, 5
            content = CONTENTS[kind](more) if kind in CONTENTS else b""
            entry.type, entry.size = KINDS.get(kind, tarfile.REGTYPE), len(content)
            entry.linkname = more if kind in KINDS else ""
            tar.addfile(entry, io.BytesIO(content))
    return written.getvalue()


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def main(folder: str, config: str, *layers: str) -> None:
    blobs = Path(folder, "blobs/sha256")
    blobs.mkdir(parents=True, exist_ok=True)

    def add(kind: str, content: bytes) -> dict[str, object]:
        (blobs / digest(content)[7:]).write_bytes(content)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest(content), "size": len(content)}

    tars = [archive(layer) for layer in layers]
    settings = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "rootfs": {"type": "layers", "diff_ids": [digest(tar) for tar in tars]},
    } | json.loads(config)
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": add("config.v1+json", json.dumps(settings).encode()),
        "layers": [add("layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0)) for tar in tars],
    }
    entry = add("manifest.v1+json", json.dumps(manifest).encode())
    entry["annotations"] = {"org.opencontainers.image.ref.name": "it"}
    Path(folder, "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    Path(folder, "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    print(entry["digest"], end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
