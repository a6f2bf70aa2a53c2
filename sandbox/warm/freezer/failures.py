"""Why there is no dump."""


class RefusedError(Exception):
    """A module cannot be preloaded."""


class ColdError(Exception):
    """A job that started from the template could act otherwise than a cold one."""
