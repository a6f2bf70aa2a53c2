import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from fence import Fence
from gateway import Gateway
from postgres import Postgres
from ray_cluster import RayCluster
from support import Server, eventually

# A shell's background job inherits SIGINT ignored, and would pass that on to the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def fence():
    assert os.geteuid() == 0, "the tests make cgroups, so run them with ./dev test python"
    fence = Fence()
    yield fence
    eventually(lambda: not fence.processes())
    left = fence.processes()
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not fence.processes())
    fence.remove()
    assert not left


@pytest.fixture(autouse=True)
def folder(fence, monkeypatch):
    """The test's current folder, short enough for sockets. No supervisor, job or cgroup may outlast the test."""
    with tempfile.TemporaryDirectory(prefix="entomb-test-") as name:
        os.chmod(name, 0o755)
        monkeypatch.chdir(name)
        monkeypatch.setenv("XDG_STATE_HOME", f"{name}/xdg")
        yield Path(name)
        assert eventually(lambda: not fence.job_groups() and not fence.named("entomb"))


@pytest.fixture
def serve(folder):
    with ExitStack() as stack:

        def start(*flags, policy=None):
            if policy:
                (folder / "policy.toml").write_text(policy)
                flags += ("--policy", folder / "policy.toml")
            server = Server(folder, *flags)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def python(folder):
    """Starts Python with these arguments and pipes, and kills it if it outlasts the test."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([sys.executable, "-u", *arguments], **pipes, **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def gateway(python):
    def start(*flags):
        return Gateway(python("-m", "entomb.http", "--listen", "127.0.0.1:0", *flags))

    return start


@pytest.fixture(scope="session")
def postgres(fence):
    with tempfile.TemporaryDirectory(prefix="entomb-pg-") as name:
        postgres = Postgres(Path(name))
        yield postgres
        postgres.stop()


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def worker(python, url):
    def start(*flags, **options):
        return python("-m", "entomb.workers", *flags, env=os.environ | {"ENTOMB_DATABASE_URL": url}, **options)

    return start


@pytest.fixture(scope="module")
def ray_cluster(fence):
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as name:
        cluster = RayCluster(Path(name))
        yield cluster
        cluster.stop()
