"""Where the code and the `files` of a /run_code call go, and where its `fetch_files` come from."""

import base64
import posixpath
import re
import shlex
from collections.abc import Iterable

from .. import Artifact, EntombError
from .._json import Document
from ._fusion import RunCode
from ._languages import Language

# A job's inputs and collected files are in its workspace or home. To and from these folders, a shell copies them.
_TEMPORARY_FOLDERS = ("/tmp/", "/var/tmp/", "/dev/shm/")
_INBOUND = ".entomb-inbound"
_OUTBOUND = ".entomb-outbound"


class Workspace:
    def __init__(self, language: Language, asked: RunCode) -> None:
        self._language = language
        self._files = {
            _place_of("files", path, _INBOUND): _in_strict_base64(path, data)
            for path, data in asked.files.items()
            if data is not None and "IGNORE_THIS_FILE" not in path  # SandboxFusion's data sets mark files so.
        }
        self._fetched = {path: _place_of("fetch_files", path, _OUTBOUND) for path in asked.fetch_files}
        self._code = asked.code
        self._source = language.source
        # SandboxFusion gives the code a random name, so its callers' files may have any.
        while language.can_rename_source and any(f"{path}/".startswith(f"{self._source}/") for path in self._files):
            self._source = f"code_{self._source}"
        if self._source in self._files and not language.fixed_source:
            raise EntombError("invalid_request", f"files: {self._source!r} is where this language has the code")

    def furnish(self, request: Document, made: Iterable[Artifact], *, fetch: bool = False) -> Document:
        """The request with the code, the files, and what earlier jobs `made`, which replaces files of the same name."""
        inputs: dict[str, Document] = {path: {"base64": data} for path, data in self._files.items()}
        inputs[self._source] = {"text": self._code}
        inputs |= {file.path: {"job": file.job, "artifact": file.id} for file in made}
        fetched = set(self._fetched.values()) if fetch else set()
        request = request | {
            "argv": [self._source if word == self._language.source else word for word in request["argv"]],
            "inputs": request.get("inputs", []) + [{"to": path} | source for path, source in inputs.items()],
            "collect": request.get("collect", []) + [re.sub(r"[*?[\\]", r"\\\g<0>", path) for path in fetched],
        }
        if self._language.jars_on_class_path and (jars := [path for path in self._files if path.endswith(".jar")]):
            class_path = [request.get("env", {}).get("CLASSPATH", "."), *(jar.removeprefix(_INBOUND) for jar in jars)]
            request["env"] = request.get("env", {}) | {"CLASSPATH": ":".join(class_path)}
        inbound = [path.removeprefix(_INBOUND) for path in self._files if path.startswith(f"{_INBOUND}/")]
        outbound = [path.removeprefix(_OUTBOUND) for path in fetched if path.startswith(f"{_OUTBOUND}/")]
        if inbound or outbound:
            request = through_shell(request, _copying_script(inbound, outbound))
        if outbound:  # So that the shell can still copy them after a timeout.
            request["limits"] = request["limits"] | {"grace": 1}
        return request

    def mentions(self, *words: bytes) -> bool:
        """Whether the code or a file holds one of the words."""
        texts = [self._code.encode(), *map(base64.b64decode, self._files.values())]
        return any(word in text for text in texts for word in words)

    def names_of(self, file: Artifact) -> list[str]:
        """As the caller spelled them."""
        return [name for name, path in self._fetched.items() if path == file.path] or [file.path]


def through_shell(request: Document, script: str) -> Document:
    """The script gets the request's argv as its arguments. Python then cannot start warm."""
    cold = {name: value for name, value in request.items() if name != "warm"}
    return cold | {"argv": ["/bin/sh", "-c", script, "sh", *request["argv"]]}


def _place_of(field: str, given: str, passage: str) -> str:
    """As a request names it. A temporary file is at its whole path beneath the folder `passage`."""
    path = posixpath.normpath(given)
    for folder, name in (("/workspace/", ""), ("/home/job/", "~/")):
        if path.startswith(folder):
            return name + path.removeprefix(folder)
    if path.startswith(_TEMPORARY_FOLDERS):
        return passage + path
    if path.startswith(("/", "../")):
        writable = f"the workspace, the home, {', '.join(_TEMPORARY_FOLDERS)}"
        raise EntombError("invalid_request", f"{field}: {given!r} is outside what a program can write: {writable}")
    return path


def _in_strict_base64(path: str, data: str) -> str:
    """SandboxFusion also takes base64 that is broken into lines."""
    try:
        return base64.b64encode(base64.b64decode(data)).decode()
    except ValueError:
        raise EntombError("invalid_request", f"files: the bytes of {path!r} are not base64") from None


def _copying_script(inbound: list[str], outbound: list[str]) -> str:
    """It runs its arguments, between copying the temporary files in and out."""
    lines = [
        f"cp -R /workspace/{_INBOUND}{folder}. {folder} || exit"
        for folder in _TEMPORARY_FOLDERS
        if any(path.startswith(folder) for path in inbound)
    ]
    lines.append(f"rm -rf /workspace/{_INBOUND}")
    if not outbound:
        return "\n".join([*lines, 'exec "$@"'])
    copy = f'to=/workspace/{_OUTBOUND}$file; mkdir -p "${{to%/*}}" && cp "$file" "$to"'
    lines += ["trap : TERM", '"$@"', "status=$?"]
    lines += [f'for file in {shlex.join(outbound)}; do if [ -f "$file" ]; then {copy}; fi; done', "exit $status"]
    return "\n".join(lines)
