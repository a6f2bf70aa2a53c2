"""Fails if two files of one unit have a function of the same name, and one of them keeps it private.

The compiler would take the two as overloads, and a call in one file could silently reach the other's function.
It reads the sources as clang-format lays them out. The argument is the build folder.
"""

import json
import re
import sys
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent
_PRIVATE_PART = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
_FUNCTION = re.compile(r"^[A-Za-z\[][^=(\n]* ([a-z]\w*)\(", re.MULTILINE)


def read_with_includes(path: Path, sources: dict[Path, str]) -> None:
    """Leaves out generated headers."""
    if path not in sources and path.exists():
        sources[path] = path.read_text()
        for name in re.findall(r'^#include "(.*)"', sources[path], re.MULTILINE):
            read_with_includes(_ROOT / name, sources)


def clashes(unit: Path) -> list[str]:
    sources: dict[Path, str] = {}
    read_with_includes(unit, sources)
    functions = {path: set(_FUNCTION.findall(text)) for path, text in sources.items()}
    return [
        f"{path}: the private {name}() has a namesake in {other}; rename it"
        for path, text in sources.items()
        for name in sorted(set(_FUNCTION.findall("\n".join(_PRIVATE_PART.findall(text)))))
        for other in sources
        if other != path and name in functions[other]
    ]


if __name__ == "__main__":
    commands = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    units = [Path(command["file"]) for command in commands if "/Unity/" in command["file"]]
    sys.exit("\n".join(clash for unit in units for clash in clashes(unit)) or None)
