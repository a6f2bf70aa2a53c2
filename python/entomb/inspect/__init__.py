"""The sandbox type `entomb`, for Inspect. Each sample gets an open sandbox."""

from ._config import EntombConfig
from ._environment import EntombSandbox

__all__ = ["EntombConfig", "EntombSandbox"]
