"""A command's result, in Inspect's terms."""

import errno
import os
import signal

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

from .. import Result
from .._result import signal_number

_KILLED = 128 + signal.SIGKILL
# As a shell would exit. These are the command's own fault, and a model can mend them.
_STATUS_OF_ERRORS = {"not_found": 127, "cwd_failed": 1, "invalid_request": 1}


def exec_result(result: Result, timeout: int | None) -> ExecResult[str]:
    out, err = result.stdout.text, result.stderr.text
    if result.verdict == "wall_limit":
        message = f"Command timed out after {timeout} seconds" if timeout else "Command timed out"
        raise SandboxTimeoutError(message, truncated_output=out + err or None, reason="command")
    if result.stdout.dropped or result.stderr.dropped:
        kept = max(len(result.stdout.data), len(result.stderr.data))
        raise OutputLimitExceededError(f"{kept / (1 << 20):g} MiB", truncated_output=out + err)
    if result.verdict in ("memory_limit", "cpu_limit", "output_limit", "disk_limit"):
        return ExecResult(False, _KILLED, out, f"{err}Killed: it passed its {result.verdict.replace('_', ' ')}\n")
    if result.signal == "SIGKILL" and "memory" in result.limits_hit:
        return ExecResult(False, _KILLED, out, f"{err}Killed: it passed its memory limit\n")
    if result.exit_code is not None:
        return ExecResult(result.exit_code == 0, result.exit_code, out, err)
    if result.verdict == "signaled" and result.signal:
        return ExecResult(False, 128 + signal_number(result.signal), out, err)
    if result.error and result.error.message.startswith("user: "):
        raise SandboxUserUnsupportedError(result.error.message)
    if result.error and result.error.code == "not_executable":
        raise PermissionError(result.error.message)
    if result.error and result.error.code in _STATUS_OF_ERRORS:
        return ExecResult(False, _STATUS_OF_ERRORS[result.error.code], "", result.error.message + "\n")
    raise SandboxUnavailableError(result.error.message if result.error else f"the sandbox has ended: {result.verdict}")


def check_file_command(outcome: ExecResult[str], file: str) -> None:
    """Raises what `open` would have. The program that failed ends its complaint with the C library's words."""
    if outcome.success:
        return
    complaint = outcome.stderr.strip()
    for number in errno.errorcode:
        if complaint.endswith(": " + os.strerror(number)):
            # Inspect shows a model a PermissionError, but fails the sample on a plain OSError.
            raise OSError(errno.EACCES if number == errno.EROFS else number, os.strerror(number), file)
    raise SandboxUnavailableError(f"cannot reach {file!r}: {complaint}")
