"""SandboxFusion's JSON for `POST /run_code`."""

from typing import Annotated

from pydantic import BaseModel, Field

from .. import Result
from .._json import Document
from .._result import signal_number
from ._runner import cpu_seconds

_Seconds = Annotated[float, Field(gt=0, le=600)]


class RunCode(BaseModel):
    code: str
    language: str
    stdin: str | None = None
    compile_timeout: _Seconds = 10
    run_timeout: _Seconds = 10
    memory_limit_MB: int | None = Field(default=None, description="Of the run. Zero or less leaves the default.")
    files: dict[str, str | None] = Field(default={}, max_length=10_000, description="Paths, and their bytes in base64.")
    fetch_files: list[str] = Field(default=[], max_length=1000, description="Paths of files to send back.")


def is_programs_doing(result: Result) -> bool:
    """Otherwise it is no ground for judging the code."""
    return result.error is None and result.verdict not in ("cancelled", "refused", "start_failed", "lost")


def answer(build: Result | None, run: Result | None, files: dict[str, str]) -> Document:
    last = run or build
    assert last
    notes = [last.error.message] if last.error else [] if last.verdict == "exited" else [last.verdict]
    notes += [f"{name} was cut short" for name in ("stdout", "stderr") if getattr(last, name).dropped]
    notes += [f"{file.path} was not fetched: {file.reason}" for file in last.skipped]
    return {
        "status": "Success" if last.ok else "Failed" if is_programs_doing(last) else "SandboxError",
        "message": "; ".join(notes),
        "compile_result": build and _command(build),
        "run_result": run and _command(run),
        "executor_pod_name": None,
        "files": files,
    }


def _command(result: Result) -> Document:
    if not is_programs_doing(result):
        status, code = "Error", None
    elif result.verdict in ("wall_limit", "cpu_limit"):
        status, code = "TimeLimitExceeded", None
    elif result.verdict == "exited":
        status, code = "Finished", result.exit_code
    else:
        status, code = "Finished", -signal_number(result.signal or "SIGKILL")
    return {
        "status": status,
        "return_code": code,
        "execution_time": result.usage.wall_ns / 1e9,
        "cpu_time": cpu_seconds(result),
        "stdout": result.stdout.text,
        "stderr": result.stderr.text,
    }
