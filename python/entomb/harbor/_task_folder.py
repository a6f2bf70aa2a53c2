"""A task's folder, whose links must not choose what is read of the host."""

import os
from pathlib import Path


class TaskFolder:
    def __init__(self, environment_dir: Path) -> None:
        # A separate verifier's environment lies deeper, as in steps/NAME/tests.
        inner = Path(os.path.abspath(environment_dir))
        self.path = next((folder for folder in inner.parents if (folder / "task.toml").exists()), inner)

    def checked(self, path: Path | str) -> Path:
        """A path from elsewhere is Harbor's or the agent's own, and passes."""
        whole = Path(os.path.abspath(path))
        if whole.is_relative_to(self.path) and not whole.resolve().is_relative_to(self.path.resolve()):
            raise ValueError(f"{str(whole)!r} is a link that leads out of the task's folder; put a copy in its place")
        return whole
