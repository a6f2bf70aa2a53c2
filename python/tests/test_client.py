import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import entomb
from entomb import EntombError, Job, Limits, Supervisor, SupervisorError
from support import STUBBORN_TREE, asynchronous, make_repository, sh, until


@pytest.fixture(params=["private", "server"])
def supervisor(request, serve):
    return Supervisor(concurrency=4) if request.param == "private" else Supervisor.connect(serve("-j", "4").socket)


def test_the_one_liner_touches_no_disk(folder):
    result = entomb.run(sh("cat; echo err >&2; exit 3"), stdin="in")
    assert (result.verdict, result.exit_code, result.stdout.text, result.stderr.text) == ("exited", 3, "in", "err\n")
    assert not result.ok
    assert list(folder.iterdir()) == []


@asynchronous
async def test_the_one_liner_works_in_an_event_loop_and_in_threads():
    assert entomb.run(["true"]).ok
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda n: entomb.run(["printf", str(n)]).stdout.text, range(8))) == list("01234567")


@asynchronous
async def test_verdicts_are_results_and_not_exceptions(supervisor):
    async with supervisor:
        results = await asyncio.gather(
            supervisor.run(sh("kill -ABRT $$")),
            supervisor.run(["sleep", "99"], limits=Limits(wall=0.05)),
            supervisor.run(["no-such-program"]),
            supervisor.run(["true"], limits=Limits(memory="lots"), labels={"a": "b"}),
            supervisor.run(["true"], stdin="x" * (17 << 20)),
        )
        assert " ".join(result.verdict for result in results) == "signaled wall_limit start_failed refused refused"
        assert (results[0].signal, results[3].labels, results[4].error.code) == ("SIGABRT", {"a": "b"}, "too_large")
        with pytest.raises(EntombError, match=r"limits\.memory"):
            await supervisor.launch(["true"], limits=Limits(memory="lots"))


@asynchronous
async def test_thousands_of_concurrent_runs_get_their_own_results():
    async with Supervisor(concurrency=16) as supervisor:
        results = await asyncio.gather(*(supervisor.run(["printf", str(n)]) for n in range(3000)))
    assert [result.stdout.text for result in results] == [str(n) for n in range(3000)]


@pytest.mark.parametrize("reuse", [True, False])
@asynchronous
async def test_reuse_can_be_turned_off(reuse):
    # This prints the cookie of the job's network namespace, which is never given out twice.
    program = "import socket; print(socket.socket(socket.AF_UNIX).getsockopt(socket.SOL_SOCKET, 71, 8))"
    async with Supervisor(concurrency=1, reuse=reuse) as supervisor:
        cookies = {(await supervisor.run(["python3", "-c", program])).stdout.text for _ in range(8)}
    assert (len(cookies) < 8) == reuse
    assert "" not in cookies


@asynchronous
async def test_runs_wait_for_room_in_a_small_queue(serve):
    server = serve("-j", "1", "--max-queue", "3")
    async with Supervisor.connect(server.socket) as supervisor:
        assert all(result.ok for result in await asyncio.gather(*(supervisor.run(["true"]) for _ in range(100))))
        assert server.logged("refused")
        await anext(supervisor.logs(await supervisor.launch(sh("echo up; exec sleep 999"))))
        for _ in range(3):
            await supervisor.launch(["sleep", "999"])
        assert (await supervisor.run(["true"])).error.code == "queue_full"


@asynchronous
async def test_launch_observe_and_cancel(supervisor, fence):
    async with supervisor:
        job = await supervisor.launch(STUBBORN_TREE, limits=Limits(grace=0.05), principal="ci")
        assert (await anext(supervisor.logs(job))).data == b"up\n"
        assert await supervisor.observe(job) == Job(job.id, None, "ci", "running")
        with pytest.raises(EntombError) as error:
            await supervisor.observe(job.id)
        assert error.value.code == "not_found"
        result = await supervisor.cancel(job)
        assert (result.verdict, fence.named("sleep")) == ("cancelled", [])
        assert (await supervisor.observe(job)).result == await supervisor.wait(job) == result


@asynchronous
async def test_keys_and_detached_jobs_need_a_server(serve):
    assert "needs a server" in entomb.run(["true"], key="k").error.message
    server = serve()
    async with Supervisor.connect(server.socket) as supervisor:
        detached = await supervisor.launch(["sleep", "999"], key="k", detach=True)
        tied = await supervisor.launch(["sleep", "999"])
    async with Supervisor.connect(server.socket) as supervisor:
        assert (await supervisor.wait(tied)).verdict == "cancelled"
        assert (await supervisor.observe(Job(key="k"))).result is None
        assert (await supervisor.launch(["sleep", "999"], key="k")).id == detached.id
        assert (await supervisor.run(["true"], key="k")).error.code == "key_conflict"


@asynchronous
async def test_cancelling_the_task_kills_the_tree_first(supervisor, fence):
    async with supervisor:
        task = asyncio.create_task(supervisor.run(STUBBORN_TREE, limits=Limits(grace=0.2)))
        await until(lambda: len(fence.named("sleep")) == 3)
        while not task.done():  # Again and again, as anyio does.
            task.cancel()
            await asyncio.sleep(0)
        assert task.cancelled()
        assert fence.named("sleep") == []


@asynchronous
async def test_a_cancel_at_any_stage_leaves_no_job(supervisor, fence):
    async with supervisor:
        for turns in range(4):
            starts = [supervisor.launch] * 3 + [supervisor.run] * 100
            tasks = [asyncio.create_task(start(["sleep", "999"])) for start in starts]
            for _ in range(turns):
                await asyncio.sleep(0)
            for task in tasks:
                task.cancel()
            for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                if not isinstance(outcome, asyncio.CancelledError):
                    await supervisor.cancel(outcome)
            assert fence.named("sleep") == []
        assert (await supervisor.run(["true"])).ok


@asynchronous
async def test_a_dead_supervisor_raises_in_every_waiter(supervisor, fence):
    async with supervisor:
        job = await supervisor.launch(["sleep", "999"])
        calls = [supervisor.wait(job), anext(supervisor.logs(job))]
        waiters = asyncio.gather(
            *calls, *(supervisor.run(["sleep", "999"]) for _ in range(200)), return_exceptions=True
        )
        await until(lambda: len(fence.named("sleep")) == 4)
        [pid] = fence.named("entomb")
        os.kill(pid, signal.SIGKILL)
        assert {(type(error), error.code) for error in await waiters} == {(SupervisorError, "connection_lost")}
        with pytest.raises(SupervisorError, match="died"):
            await supervisor.run(["true"])


@asynchronous
async def test_leaving_the_block_kills_private_jobs_and_wakes_their_waiters(fence):
    descriptors = os.listdir("/proc/self/fd")
    async with Supervisor() as supervisor:
        task = asyncio.create_task(supervisor.run(STUBBORN_TREE, limits=Limits(grace="1h")))
        await until(lambda: len(fence.named("sleep")) == 3)
    assert fence.named("sleep") + fence.named("entomb") + fence.job_groups() == []
    for waiter in (task, supervisor.run(["true"])):
        with pytest.raises(SupervisorError) as error:
            await waiter
        assert error.value.code == "closed"
    assert os.listdir("/proc/self/fd") == descriptors


@asynchronous
async def test_a_supervisor_that_cannot_be_had_says_why():
    with pytest.raises(SupervisorError, match=r"^--jobs: must be above 0"):
        await Supervisor(concurrency=0).__aenter__()
    with pytest.raises(SupervisorError, match="cannot reach a server at 'nowhere': No such file"):
        await Supervisor.connect("nowhere").__aenter__()


@asynchronous
async def test_calls_in_flight_raise_when_the_server_dies_and_the_next_reconnects(serve):
    server = serve()
    async with Supervisor.connect(server.socket) as supervisor:
        job = await supervisor.launch(["sleep", "999"], detach=True)
        waiting = asyncio.create_task(supervisor.wait(job))
        await supervisor.run(["true"])
        server.process.kill()
        server.process.wait()
        with pytest.raises(SupervisorError, match="died"):
            await waiting
        serve()
        lost, fresh = await asyncio.gather(supervisor.wait(job), supervisor.run(["echo", "again"]))
        assert (lost.verdict, fresh.stdout.text) == ("lost", "again\n")
        assert [chunk.data async for chunk in supervisor.logs(fresh)] == [b"again\n"]


@asynchronous
async def test_many_large_results_are_awaited_at_once_in_little_memory(serve):
    server = serve()
    async with Supervisor.connect(server.socket) as supervisor:
        jobs = [await supervisor.launch(sh("seq 200000; seq 200000 >&2")) for _ in range(250)]
        await until(lambda: server.logged("ended") == 250)

        async def size_of(job):
            return len((await supervisor.wait(job)).stderr.data)

        assert await asyncio.gather(*map(size_of, jobs)) == [1 << 20] * 250
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 300 << 10


@asynchronous
async def test_a_repository_can_be_a_file_url(folder):
    repository = make_repository(folder / "a b", {"f": "there"})
    async with Supervisor() as supervisor:
        assert (await supervisor.run(["cat", "f"], repo=repository.as_uri())).stdout.text == "there"


def test_explain_lists_denials_that_survive_a_checkpoint():
    result = entomb.run(["unshare", "-U", "true"], explain=True)
    assert (result.denied[0].kind, result.denied[0].what) == ("call", "unshare")
    assert entomb.Result.from_json(result.to_json()) == result
    assert entomb.run(["true"]).denied is None
