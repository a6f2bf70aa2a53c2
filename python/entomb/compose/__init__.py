"""Compose files, whose services run as open sandboxes. It needs PyYAML, pydantic and python-dotenv.

    services = compose.load("task/compose.yaml", variables={"PORT": "8000"})
    async with entomb.Supervisor() as supervisor, await compose.Composer(supervisor).up(services) as stack:
        await stack.sandboxes["main"].run(["curl", "http://web:8000"])

`load` gives a plain dict of frozen `Service`s. Change one with `dataclasses.replace`, or write your own:

    services = {"main": Service(build=Build(Path("task")), command=("sleep", "infinity"), allow=())}
"""

from ._composer import Composer
from ._folder import OutsideError
from ._load import load
from ._service import Build, ComposeError, Healthcheck, Service
from ._stack import Stack

__all__ = ["Build", "ComposeError", "Composer", "Healthcheck", "OutsideError", "Service", "Stack", "load"]
