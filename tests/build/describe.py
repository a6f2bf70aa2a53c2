"""Prints an image's files, owners, modes and config, in a form that does not depend on who built it.

Usage: describe.py DOCKER_ARCHIVE
"""

import hashlib
import json
import posixpath
import sys
import tarfile
from typing import IO, Any

# Buildah leaves the places that it mounts on in its layers.
MOUNT_POINTS = {"dev", "proc", "sys", "run", "etc/hosts", "etc/hostname", "etc/resolv.conf", "run/.containerenv"}


def opened(archive: tarfile.TarFile, member: str | tarfile.TarInfo) -> IO[bytes]:
    file = archive.extractfile(member)
    assert file
    return file


def content_of(layer: tarfile.TarFile, entry: tarfile.TarInfo) -> str:
    if entry.issym():
        return f"-> {entry.linkname}"
    if not entry.isfile() and not entry.islnk():
        return "folder" if entry.isdir() else "special"
    data = opened(layer, entry).read()
    if data.startswith(b"\x7fELF"):
        return "program"
    return repr(data) if len(data) < 400 and data.isascii() else "sha256:" + hashlib.sha256(data).hexdigest()[:16]


def remove(files: dict[str, str], path: str, *, itself: bool = True) -> None:
    for known in [known for known in files if known.startswith(path + "/") or (itself and known == path)]:
        del files[known]


def apply(layer: tarfile.TarFile, files: dict[str, str]) -> None:
    entries = {posixpath.normpath("/" + entry.name).lstrip("/"): entry for entry in layer}
    linked = {posixpath.normpath("/" + entry.linkname).lstrip("/") for entry in layer if entry.islnk()}
    for path in entries:
        folder, name = posixpath.split(path)
        if name == ".wh..wh..opq":
            remove(files, folder, itself=False)
        elif name.startswith(".wh."):
            remove(files, posixpath.join(folder, name[4:]))
    for path, entry in entries.items():
        if not path or posixpath.basename(path).startswith(".wh."):
            continue
        if not entry.isdir() and files.get(path, "").endswith("folder"):
            remove(files, path)
        mark = " (hard link)" if entry.islnk() or path in linked else ""
        files[path] = f"{entry.mode & 0o7777:o} {entry.uid}:{entry.gid} {content_of(layer, entry)}{mark}"


def describe(path: str) -> list[str]:
    files: dict[str, str] = {}
    with tarfile.open(path) as archive:
        manifest = json.load(opened(archive, "manifest.json"))[0]
        document: dict[str, Any] = json.load(opened(archive, manifest["Config"]))
        for name in manifest["Layers"] or []:
            with tarfile.open(fileobj=opened(archive, name)) as layer:
                apply(layer, files)
    config = document.get("config", {}) | {"author": document.get("author")}
    (config.get("Labels") or {}).pop("io.buildah.version", None)
    config["Env"] = sorted(config.get("Env") or [])
    lines = [
        f"{name} {json.dumps(value, sort_keys=True)}"
        for name, value in sorted(config.items())
        if value and name not in ("Hostname", "Image")
    ]
    return lines + [f"/{path} {files[path]}" for path in sorted(files) if path not in MOUNT_POINTS]


if __name__ == "__main__":
    print(*describe(sys.argv[1]), sep="\n")
