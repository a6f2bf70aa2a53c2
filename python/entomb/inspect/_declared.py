"""What a task or a sample declares for another type of sandbox, when `--sandbox entomb` takes that type's place.

Left to itself, Inspect prefers a file beside the task to the one that the task names, and drops a compose file with
an unusual name. The sample would be scored in the wrong sandbox. Inspect passes a provider neither the task nor the
sample, so they are read from the frame that calls it.
"""

import inspect
import os
from typing import TypeVar
from weakref import WeakSet

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.util import ComposeConfig, is_compose_yaml, is_dockerfile

from ..compose._service import refusal
from ._config import DOCKERS_FILES, OWN_FILE
from ._docker import is_for_docker

_T = TypeVar("_T", Task, Sample)
_checked: WeakSet[Task] = WeakSet()


def files_to_look_for() -> list[str]:
    """Inspect takes the first of these that exists, from the task's folder."""
    task = _local_of("resolve_task_sandbox", Task)
    named = _foreign_config(task)
    if isinstance(named, ComposeConfig):
        return [OWN_FILE]  # Inspect carries that over if it finds no file.
    is_dockers = task and task.sandbox and task.sandbox.type == "docker"
    if isinstance(named, str) and (is_dockers or _is_carried_over(named)):
        return [OWN_FILE, named, os.path.abspath(named)]  # It may also lie in the folder where Inspect was started.
    return [OWN_FILE, *DOCKERS_FILES]


def check_none_was_dropped(config: object) -> None:
    """`config` is what a sample is about to get."""
    if config is not None and not is_for_docker(config):
        return  # The user has put Entomb's own settings in their place.
    task = _local_of("resolve_sandbox_for_task_and_sample", Task)
    if config is None and (named := _foreign_config(task)):
        raise refusal(f"the task names {named!r}, which is missing or is not for Docker; pass --sandbox entomb:FILE")
    samples = [_local_of("resolve_sandbox_for_task_and_sample", Sample)]
    if task and task not in _checked:  # Inspect asks about only one of the samples that would get the same.
        samples += task.dataset
    for named in filter(None, map(_foreign_config, samples)):
        if not _is_carried_over(named):
            raise refusal(f"Inspect drops {named!r}, which a sample names; end a compose file's name in -compose.yaml")
    if task:
        _checked.add(task)


def _is_carried_over(config: object) -> bool:
    return is_dockerfile(config) or is_compose_yaml(config) or isinstance(config, ComposeConfig)


def _foreign_config(owner: Task | Sample | None) -> object:
    return owner.sandbox.config if owner and owner.sandbox and owner.sandbox.type != "entomb" else None


def _local_of(function: str, kind: type[_T]) -> _T | None:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != function:
        frame = frame.f_back
    return next((value for value in frame.f_locals.values() if isinstance(value, kind)), None) if frame else None
