"""An environment for Harbor: `harbor run -e entomb.harbor:EntombEnvironment`."""

from ._environment import EntombEnvironment

__all__ = ["EntombEnvironment"]
