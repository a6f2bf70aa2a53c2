"""Why there is no dump."""

import sys


class RefusedError(Exception):
    """A module cannot be preloaded."""


class ColdError(Exception):
    """A job that started from the template could act otherwise than a cold one."""


def fail(outcome: str, cause: str) -> None:
    """Answers the supervisor, and exits."""
    last_line = cause.strip().rpartition("\n")[2]
    # The modules may have left a line unfinished.
    sys.stdout.buffer.write(f"\noutcome {outcome}\nerror {last_line}\n".encode(errors="backslashreplace"))
    sys.exit(1)
