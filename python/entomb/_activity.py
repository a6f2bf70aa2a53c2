from dataclasses import dataclass, fields
from typing import Self

from ._job import State
from ._json import Document


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """What a job, an open sandbox or a command is doing now. A figure is None while there is nothing to measure."""

    id: str
    state: State
    principal: str | None
    key: str | None
    command: str
    sandbox: str | None
    step: str
    age_ns: int
    wall_ns: int | None
    cpu_ns: int | None
    memory_bytes: int | None
    disk_bytes: int | None
    last_output_ns: int | None

    @classmethod
    def from_json(cls, document: Document) -> Self:
        return cls(**{field.name: document[field.name] for field in fields(cls)})
