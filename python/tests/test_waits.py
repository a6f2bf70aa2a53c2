"""No wait of the client is without a bound."""

import asyncio
import fcntl
import os
import signal
import socket

import psycopg
import pytest

from entomb import EntombError, Job, Supervisor, SupervisorError, _files, _waiting
from entomb.workers import Workers
from support import asynchronous, sh


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(_waiting, "SILENCE_SECONDS", 2)


@pytest.mark.usefixtures("impatient")
@asynchronous
async def test_a_server_that_never_answers_is_an_error():
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("mute")
        listener.listen()
        with pytest.raises(SupervisorError, match="answered nothing"):
            await Supervisor.connect("mute").__aenter__()


@pytest.mark.usefixtures("impatient")
@asynchronous
async def test_a_quiet_job_goes_on_but_a_stopped_supervisor_is_given_up_and_killed(fence):
    async with Supervisor() as supervisor:
        assert (await supervisor.run(["sleep", "3"])).ok
        job = await supervisor.launch(["sleep", "999"])
        [pid] = fence.named("entomb")
        os.kill(pid, signal.SIGSTOP)
        with pytest.raises(SupervisorError, match="answered nothing"):
            await supervisor.cancel(job)
    assert pid not in fence.processes()


@asynchronous
async def test_adopting_into_a_locked_folder_can_be_cancelled_and_gives_up(folder, monkeypatch):
    holder = os.open(folder, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    async with Supervisor() as supervisor:
        result = await supervisor.run(sh("echo >made"), collect=["made"])
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(supervisor.adopt(result, folder), 0.05)
        monkeypatch.setattr(_files, "_LOCK_SECONDS", 0.05)
        with pytest.raises(EntombError, match="held the folder's lock"):
            await supervisor.adopt(result, folder)
        os.close(holder)
        assert await supervisor.adopt(result, folder) == [folder / "made"]


@asynchronous
async def test_a_database_that_gives_no_answer_is_an_error(url, monkeypatch):
    async with Workers(url) as workers:
        await workers.launch(["true"], key="k")
        with psycopg.connect(url) as blocker, monkeypatch.context() as patch:
            blocker.execute("LOCK entomb_jobs")
            patch.setattr(_waiting, "SILENCE_SECONDS", 0.2)
            with pytest.raises(psycopg.OperationalError, match="no answer"):
                await workers.observe(Job(key="k"))
        assert (await workers.observe(Job(key="k"))).state == "queued"
