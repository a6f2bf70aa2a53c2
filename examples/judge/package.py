"""Reads a pass-fail problem in Kattis's package format: the legacy version, or that of 2023."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from entomb import Limits


class JudgeError(Exception):
    """The problem or a submission cannot be judged. The message says why."""


@dataclass(frozen=True)
class Case:
    input: Path
    answer: Path
    flags: list[str]  # For the validator.


@dataclass(frozen=True)
class Package:
    cases: list[Case]
    limits: Limits
    validator: Path
    is_interactive: bool


def read_package(folder: Path, seconds: float) -> Package:
    """`seconds` is the time limit if the package states none, as a legacy one cannot."""
    if not (folder / "problem.yaml").is_file():
        raise JudgeError(f"{folder} is no problem package: it has no problem.yaml")
    settings = _read_yaml(folder / "problem.yaml")
    kinds = {*_words(settings.get("type")), *_words(settings.get("validation"))}
    if others := kinds - {"pass-fail", "default", "custom", "interactive"}:
        raise JudgeError(f"{folder} is a {min(others)} problem, and this judge takes only pass-fail ones")
    if (folder / "include").exists():
        raise JudgeError(f"{folder} adds code to each submission, which this judge cannot do")
    inputs = sorted(folder.glob("data/sample/**/*.in")) + sorted(folder.glob("data/secret/**/*.in"))
    if not inputs:
        raise JudgeError(f"{folder}/data has no *.in in sample or secret")
    flags = _words(settings.get("validator_flags"))
    cases = [Case(path, path.with_suffix(".ans"), flags + _flags_of_group(path, folder)) for path in inputs]
    limits = settings.get("limits") or {}
    seconds = float(limits.get("time_limit", seconds))
    memory, output = limits.get("memory", 2048) << 20, limits.get("output", 8) << 20
    return Package(
        cases,
        Limits(cpu=seconds, wall=5 * seconds + 5, memory=memory, stack="unlimited", artifacts=output, grace=0),
        _find_validator(folder, "custom" in kinds),
        "interactive" in kinds,
    )


def _find_validator(folder: Path, is_custom: bool) -> Path:
    if (newer := folder / "output_validator").is_dir():
        inside = list(newer.iterdir())
        return inside[0] if len(inside) == 1 else newer
    if not is_custom:
        return Path(__file__).with_name("compare.py")
    validators = list(folder.glob("output_validators/*"))
    if len(validators) != 1:
        raise JudgeError(f"{folder}/output_validators must hold one program")
    return validators[0]


def _flags_of_group(case: Path, folder: Path) -> list[str]:
    """The nearest group that sets any counts."""
    for group in case.relative_to(folder).parents:
        settings = _read_yaml(folder / group / "testdata.yaml") | _read_yaml(folder / group / "test_group.yaml")
        if flags := settings.get("output_validator_flags") or settings.get("output_validator_args"):
            return _words(flags)
    return []


def _read_yaml(file: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(file.read_bytes()) or {}) if file.exists() else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise JudgeError(f"{file} is no YAML mapping: {error}") from None


def _words(value: object) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else str(value or "").split()
