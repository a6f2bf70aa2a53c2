"""Compose's `${...}`, and its files of variables."""

import io
import re
from collections import ChainMap
from collections.abc import Mapping
from logging import getLogger

from dotenv.parser import parse_stream

from ._service import refusal

_logger = getLogger(__name__)

_MOST_LETTERS = 1 << 20
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:\$|(?P<bare>{_NAME})|\{{(?:(?P<braced>{_NAME})(?P<operator>\}}|:?[-+?]))?)")
_BRACE = re.compile("[{}]")
_QUOTED = re.compile(r"""[^=]*=[ \t]*(?P<quote>['"])(?P<text>(?:\\.|[^\\])*?)(?P=quote)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(0[0-3][0-7]{2}|.)", re.DOTALL)
_DOUBLE_QUOTED_ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True)) | {"$": "$$"}


def substitute(text: str, variables: Mapping[str, str]) -> str:
    parts, size, position = [], 0, 0
    while found := _REFERENCE.search(text, position):
        parts.append(text[position : found.start()])
        position = found.end()
        if found[0] == "$$":
            value = "$"
        elif found[0] == "${":
            raise refusal(f"{text[:200]!r} has a '${{' that begins no variable; write '$$' for a dollar sign")
        elif found["bare"] or found["operator"] == "}":
            value = _value_of(found["bare"] or found["braced"], variables)
        else:
            end = _closing_brace(text, position)
            value = _choose(found["braced"], found["operator"], text[position:end], variables)
            position = end + 1
        parts.append(value)
        if (size := size + len(value)) > _MOST_LETTERS:
            raise refusal("a value is over 1 MiB once its variables are put in")
    return "".join(parts) + text[position:]


def parse_variables(text: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Of an `env_file` or a `.env`. python-dotenv's own substitution would read this process's environment."""
    defined: dict[str, str] = {}
    known = ChainMap(variables, defined)  # type: ignore[arg-type]  # It is only read.
    size = 0
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error:
            raise refusal(f"line {binding.original.line} is not NAME=VALUE")
        if binding.key is None:
            continue
        if binding.value is None:
            value = variables.get(binding.key)
        else:
            value = _decoded(binding.value, binding.original.string, known)
        if value is not None:
            defined[binding.key] = value
            if (size := size + len(value)) > _MOST_LETTERS:
                raise refusal("its values are over 1 MiB once their variables are put in")
    return defined


def _decoded(value: str, line: str, variables: Mapping[str, str]) -> str:
    """Within quotes, Compose has other escapes than python-dotenv."""
    if not (quoted := _QUOTED.match(line)):
        return substitute(value, variables)
    if quoted["quote"] == "'":
        return _ESCAPE.sub(lambda escape: "'" if escape[1] == "'" else escape[0], quoted["text"])

    def meaning(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 8)) if len(escape[1]) > 1 else _DOUBLE_QUOTED_ESCAPES.get(escape[1], escape[0])

    return substitute(_ESCAPE.sub(meaning, quoted["text"]), variables)


def _value_of(name: str, variables: Mapping[str, str]) -> str:
    if (value := variables.get(name)) is None:
        _logger.warning("the compose file's variable %s is not set, and so is empty", name)
    return value or ""


def _choose(name: str, operator: str, word: str, variables: Mapping[str, str]) -> str:
    value = variables.get(name)
    if value is not None and (value or not operator.startswith(":")):
        return substitute(word, variables) if operator.endswith("+") else value
    if operator.endswith("?"):
        raise refusal(f"the variable {name} needs a value: {substitute(word, variables)}")
    return substitute(word, variables) if operator.endswith("-") else ""


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise refusal(f"{text[:200]!r} lacks a closing brace")
