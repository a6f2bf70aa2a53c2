import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from .._json import Document
from ._toml import load_toml

DEFAULT_LANGUAGES = Path(__file__).with_name("languages.toml")


class Step(BaseModel, extra="allow"):
    """A request. The supervisor checks the fields that are not named here."""

    argv: list[str] = Field(min_length=1)


class Language(BaseModel, extra="forbid"):
    source: str
    build: Step | None = None
    run: Step
    both: dict[str, Any] = {}
    fixed_source: bool = False
    """The code must have the name `source`, and so replaces a caller's file of that name."""
    second_try: list[str] = []
    """The build's argv for code that the first one rejects."""
    optional_flags: list[str] = []
    """Each is added to the build's argv, if the code `sample` builds with it."""
    sample: str = ""
    prepare: Step | None = None
    """It runs once, without the code. Each build gets what it collects."""
    prepare_each: re.Pattern[str] | None = None
    """For each match in the code, `prepare` runs once more, on its own files, with the match as its last argument."""
    jars_on_class_path: bool = False
    most_memory_mb: int = Field(2048, gt=0)
    """A caller that asks for more gets this."""
    unrestricted: bool = False
    """Without a policy, its jobs have the operator's rights, and not a guest's."""

    @property
    def can_rename_source(self) -> bool:
        """Not if the run names its program after the source, as `./main` or `Main`: the compiler may have, too."""
        is_run_by_name = self.build and Path(self.source).stem in (Path(word).stem for word in self.run.argv)
        return not self.fixed_source and not is_run_by_name and self.source in (self.build or self.run).argv

    def request(self, step: Step, added: Document) -> Document:
        """From `both`, the step and `added`. Their tables are merged, and their lists joined."""
        request = _merged(_merged(self.both, dict(step)), added)
        # A call's own timeouts take the place of `wall`.
        return request | {"limits": {name: most for name, most in request.get("limits", {}).items() if name != "wall"}}


def load_languages(path: Path) -> dict[str, Language]:
    return load_toml(path, TypeAdapter(dict[str, Language]))


def _merged(lower: Document, upper: Document) -> Document:
    merged = lower | upper
    for name in lower.keys() & upper.keys():
        if isinstance(lower[name], dict) and isinstance(upper[name], dict):
            merged[name] = lower[name] | upper[name]
        elif isinstance(lower[name], list) and isinstance(upper[name], list):
            merged[name] = lower[name] + upper[name]
    return merged
