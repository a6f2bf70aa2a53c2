"""The validator of a problem that has none of its own: the output must have the answer's words."""

import math
import re
import sys
from pathlib import Path

NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
flags = sys.argv[4:]


def tolerance(kind: str) -> float:
    given = [flags[flags.index(flag) + 1] for flag in (f"float_{kind}_tolerance", "float_tolerance") if flag in flags]
    return float(given[0]) if given else -math.inf


def words(text: bytes) -> list[bytes]:
    text = text if "case_sensitive" in flags else text.lower()
    return re.split(rb"(\s+)", text) if "space_change_sensitive" in flags else text.split()


def is_same(word: bytes, right: bytes) -> bool:
    if word == right or not (NUMBER.fullmatch(word) and NUMBER.fullmatch(right)):
        return word == right
    error = abs(float(word) - float(right))
    return error <= tolerance("absolute") or error <= tolerance("relative") * abs(float(right))


output, answer = words(sys.stdin.buffer.read()), words(Path(sys.argv[2]).read_bytes())
sys.exit(42 if len(output) == len(answer) and all(map(is_same, output, answer)) else 43)
