"""Keeps each logger, and what a module has set on it, with the imports that ask for it.

Contents cannot do that, since a logger's place among the others depends on which ones the job has made.
"""

from __future__ import annotations

import sys

from entomb_changes import ListChange

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def settings_among(attributes: dict[str, Any]) -> dict[str, Any]:
    """Returns a copy, with its own lists of handlers and filters."""
    own = {key: value for key, value in attributes.items() if key not in ("parent", "_cache")}
    return {key: value.copy() if type(value) is list else value for key, value in own.items()}


def is_placeholder(entry: object) -> bool:
    """`logging` has one for a name that only begins the names of loggers."""
    return hasattr(entry, "loggerMap")


class LoggerChange:
    """An import has asked for the logger, and may have changed its settings."""

    def __init__(self, logger: Any, before: dict[str, Any], after: dict[str, Any]) -> None:
        self._logger, self._before, self._after = logger, before, after
        self._logging = sys.modules["logging"]

    def is_replaced(self) -> bool:
        present = self._logger.manager.loggerDict.get(self._logger.name)
        if present is self._logger:
            return settings_among(vars(present)) != self._before
        return present is not None and not is_placeholder(present)

    def apply(self) -> None:
        self._register()
        attributes = vars(self._logger)
        for key, value in self._after.items():
            if type(value) is list:
                ListChange(self._before.get(key, []), value).apply_to(attributes.setdefault(key, []))
            elif key not in self._before or value is not self._before[key]:
                attributes[key] = value
        if self._before["level"] != self._after["level"]:
            self._logger.manager._clear_cache()

    def _register(self) -> None:
        """As logging.getLogger does with a new logger."""
        logger, manager = self._logger, self._logger.manager
        present = manager.loggerDict.get(logger.name)
        if present is not None and not is_placeholder(present):
            self._become(present)  # If the job has made its own, the two act as one from here on.
            return
        jobs_class = manager.loggerClass or self._logging.getLoggerClass()
        if type(logger) is self._logging.Logger and jobs_class is not self._logging.Logger:
            self._become(jobs_class(logger.name))
        manager.loggerDict[logger.name] = logger
        if present is not None:
            manager._fixupChildren(present, logger)
        manager._fixupParents(logger)

    def _become(self, other: object) -> None:
        self._logger.__class__, self._logger.__dict__ = type(other), vars(other)


class Loggers:
    def __init__(self, note: Callable[[LoggerChange], None], keep_unwatched: Callable[[object], None]) -> None:
        self._note, self._keep_unwatched = note, keep_unwatched
        self._manager: Any = None
        self._first_settings: dict[Any, dict[str, Any]] = {}
        self._settings: dict[Any, dict[str, Any]] = {}

    def catch_up(self) -> None:
        """Notes the changes since the last call."""
        if self._manager is None and hasattr(sys.modules.get("logging"), "root"):
            self._manager = sys.modules["logging"].root.manager
            self._first_entries = self._manager.loggerDict.copy()
            self._manager.getLogger = self._get_logger
            self._keep_unwatched(self._manager.loggerDict)
        for logger, before in self._settings.items():
            if (after := settings_among(vars(logger))) != before:
                self._note(LoggerChange(logger, before, after))
                self._settings[logger] = after

    def _get_logger(self, name: str) -> object:
        logger = type(self._manager).getLogger(self._manager, name)
        if logger not in self._settings:
            self._first_settings[logger] = self._settings[logger] = settings_among(vars(logger))
            self._keep_unwatched(vars(logger))
        self._note(LoggerChange(logger, self._settings[logger], self._settings[logger]))
        return logger

    def take_back(self) -> None:
        if self._manager is None:
            return
        del self._manager.getLogger
        self._manager._clear_cache()
        self._manager.loggerDict.clear()
        self._manager.loggerDict.update(self._first_entries)
        for logger, first in self._first_settings.items():
            for key in self._settings[logger].keys() - first.keys():
                del vars(logger)[key]
            vars(logger).update(settings_among(first))
