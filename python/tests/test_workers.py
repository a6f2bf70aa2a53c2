import asyncio
import os
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from saq import Status

from entomb import EntombError, Job, Limits, Request
from entomb.workers import Workers, work
from entomb.workers._database import open_queue
from postgres import PASSWORD, query
from support import STUBBORN_TREE, asynchronous, sh, until

TREE = Request(STUBBORN_TREE, limits=Limits(grace=0.1))
UNTIL_WOKEN = sh("sleep 999; echo woken")


async def code_of(call):
    with pytest.raises(EntombError) as error:
        await call
    return error.value.code


def saq_states(url):
    return [status for (status,) in query(url, "SELECT status FROM saq_jobs ORDER BY key")]


def redeliver(url):
    query(url, "UPDATE saq_jobs SET status = 'queued'")


def delivered_to(url, holders):
    """Whether a worker that is none of these has the delivery; returns its id."""
    [(holder,)] = query(url, "SELECT convert_from(job, 'UTF8')::json->>'worker_id' FROM saq_jobs")
    return holder not in holders and holder


@asynchronous
async def test_a_job_runs_once_and_its_files_outlive_its_worker(url, worker):
    request = Request(sh("seq 400000 >big; : >empty; cat; exit 3"), stdin=b"\0\xff", collect=["*"], key="k'; --")
    async with Workers(url) as workers:
        job = await workers.launch(request, principal="ci", labels={"a": "b"})
        assert await workers.observe(job) == Job(None, "k'; --", "ci", "queued")
        process = worker()
        result = await workers.wait(job)
        assert (result.exit_code, result.stdout.data, result.key, result.labels) == (3, b"\0\xff", job.key, {"a": "b"})
        process.terminate()
        assert await asyncio.to_thread(process.wait) == 0
        assert (await workers.launch(request, principal="ci", labels={"a": "b"})).result == result
        assert await code_of(workers.launch(["true"], key=job.key, principal="ci")) == "key_conflict"

        assert await code_of(workers.observe(Job(key=job.key, principal="other"))) == "not_found"
        assert await code_of(workers.read(replace(result.artifacts[0], principal="other"))) == "not_found"
        assert sorted(await workers.adopt(result, "to")) == [Path("to/big"), Path("to/empty")]
        assert Path("to/big").read_bytes() == b"".join(b"%d\n" % n for n in range(1, 400001))
        assert (await workers.wait(job)).artifacts[0].state == "adopted"
        await workers.discard(job)
        assert await code_of(workers.read(result.artifacts[0])) == "not_found"
    assert query(url, "SELECT count(*) FROM entomb_files") == [(0,)]


@asynchronous
async def test_racing_clients_and_workers_run_each_key_once(url, worker, serve):
    server = serve()
    for _ in range(2):
        worker("--socket", server.socket, "-j", "4")

    async def submit_all():
        async with Workers(url) as workers:
            jobs = await asyncio.gather(*(workers.launch(["printf", str(n)], key=str(n)) for n in range(30)))
            return await asyncio.gather(*map(workers.wait, jobs))

    first, second = await asyncio.gather(submit_all(), submit_all())
    assert first == second
    assert [result.stdout.text for result in first] == [str(n) for n in range(30)]
    assert server.logged("started") == 30


@asynchronous
async def test_an_abort_or_a_cancel_kills_the_whole_tree(fence, url, worker):
    async with Workers(url) as workers, open_queue(url, "entomb") as queue:

        async def abort(job):
            [delivery] = [delivery async for delivery in queue.iter_jobs([Status.QUEUED, Status.ACTIVE])]
            await delivery.abort("by the operator")
            return await workers.wait(job)

        for stop in (abort, workers.cancel):
            assert (await stop(await workers.launch(TREE))).verdict == "cancelled"
        worker()
        await until(lambda: saq_states(url) == ["aborted", "complete"])
        for stop in (abort, workers.cancel):
            job = await workers.launch(TREE)
            await until(lambda: len(fence.named("sleep")) == 3)
            result = await stop(job)
            assert (result.verdict, result.stdout.text, fence.named("sleep")) == ("cancelled", "up\n", [])


@asynchronous
async def test_a_job_that_saq_gives_up_on_or_never_got_is_refused(url):
    async with Workers(url) as workers:
        forgotten = await workers.launch(["true"])
        query(url, "DELETE FROM saq_jobs")
        assert (await workers.observe(forgotten)).state == "queued"
        failed = await workers.launch(["true"])
        query(url, "UPDATE saq_jobs SET status = 'failed'; UPDATE entomb_jobs SET submitted = now() - interval '1h'")
        for job in (forgotten, failed):
            result = await workers.wait(job)
            assert (result.verdict, result.error.code) == ("refused", "undelivered")


@asynchronous
async def test_a_redelivery_to_another_worker_waits_for_the_first(fence, url, worker):
    async with Workers(url) as workers:
        job = await workers.launch(UNTIL_WOKEN)
        worker("-j", "1", "--state", "host-a")
        await until(lambda: fence.named("sleep"))
        first = delivered_to(url, [])
        redeliver(url)
        worker("--state", "host-b")
        await until(lambda: delivered_to(url, [first]))
        [sleeper] = fence.named("sleep")
        os.kill(sleeper, signal.SIGKILL)
        result = await workers.wait(job)
        assert (result.stdout.text, fence.named("sleep")) == ("woken\n", [])
        await until(lambda: saq_states(url) == ["complete"])
        redeliver(url)
        await until(lambda: saq_states(url) == ["complete"])  # A second sleep would never end.
        assert await workers.wait(job) == result


@asynchronous
async def test_a_killed_workers_job_is_lost_and_never_run_again(fence, url, worker):
    async with Workers(url) as workers:
        job = await workers.launch(TREE, labels={"a": "b"})
        first = worker("--lease", "2")
        await until(lambda: len(fence.named("sleep")) == 3)
        first.kill()
        await until(lambda: not fence.named("sleep"))
        redeliver(url)
        worker("--state", "host-b")
        await until(lambda: saq_states(url) == ["complete"])
        result = (await workers.observe(job)).result
        assert (result.verdict, result.error.code, result.labels) == ("lost", "worker_lost", {"a": "b"})


@asynchronous
async def test_the_heartbeat_holds_the_claim_and_a_late_result_changes_nothing(fence, url, worker):
    async with Workers(url) as workers:
        job = await workers.launch(UNTIL_WOKEN)
        stalled = worker("--lease", "2")
        await until(lambda: fence.named("sleep"))
        [(first_lease,)] = query(url, "SELECT lease_until FROM entomb_jobs")
        await until(lambda: query(url, "SELECT now()")[0][0] > first_lease)
        assert (await workers.observe(job)).state == "running"
        stalled.send_signal(signal.SIGSTOP)
        os.kill(fence.named("sleep")[0], signal.SIGKILL)
        lost = await workers.wait(job)
        stalled.send_signal(signal.SIGCONT)
        await until(lambda: saq_states(url) == ["complete"])
        assert lost.verdict == "lost"
        assert await workers.wait(job) == lost


@asynchronous
async def test_a_worker_rides_out_a_restart_but_not_its_lease(fence, postgres, url, worker):
    async with Workers(url, queue="patient") as patient, Workers(url, queue="hasty") as hasty:
        jobs = await patient.launch(UNTIL_WOKEN), await hasty.launch(["tail", "-f", "/dev/null"])
        worker("--queue", "patient")
        worker("--queue", "hasty", "--lease", "2")
        await until(lambda: fence.named("sleep") and fence.named("tail"))
        postgres.stop()
        try:
            os.kill(fence.named("sleep")[0], signal.SIGKILL)
            await until(lambda: not fence.named("tail"))
        finally:
            postgres.start()
    async with Workers(url, queue="patient") as patient, Workers(url, queue="hasty") as hasty:
        assert (await patient.wait(jobs[0])).stdout.text == "woken\n"
        assert (await hasty.wait(jobs[1])).verdict in ("lost", "cancelled")


@asynchronous
async def test_a_dead_supervisor_loses_the_job_but_not_the_worker(fence, url, worker):
    async with Workers(url) as workers:
        job = await workers.launch(TREE)
        worker()
        await until(lambda: fence.named("sleep"))
        os.kill(fence.named("entomb")[0], signal.SIGKILL)
        assert (await workers.wait(job)).verdict == "lost"
        assert (await workers.wait(await workers.launch(["true"]))).ok


@asynchronous
async def test_sigterm_lets_jobs_end_and_then_cancels_the_rest(fence, url, worker):
    async with Workers(url) as workers:
        jobs = [await workers.launch(UNTIL_WOKEN), await workers.launch(["tail", "-f", "/dev/null"])]
        process = worker("--drain", "3", "-j", "3", stderr=subprocess.PIPE)
        await until(lambda: fence.named("sleep") and fence.named("tail"))
        process.terminate()
        assert any("shutting down" in line for line in process.stderr)
        os.kill(fence.named("sleep")[0], signal.SIGKILL)
        late = await workers.launch(["true"])
        assert await asyncio.to_thread(process.wait) == 0
        assert [(await workers.observe(job)).result.verdict for job in jobs] == ["exited", "cancelled"]
        assert (await workers.observe(late)).state == "queued"


@asynchronous
async def test_the_requester_travels_with_the_job(url, worker, serve):
    policy = "[principals.worker]\nuid = 0\nacts_for = ['team-*']\n[principals.team-a]\nargv = true\n"
    server = serve(policy=policy)
    worker("--socket", server.socket)
    async with Workers(url) as workers:
        ran, denied = [await workers.wait(await workers.launch(["true"], principal=p)) for p in ("team-a", "team-b")]
    assert (ran.ok, ran.principal, denied.error.code, denied.principal) == (True, "team-a", "denied", "team-b")
    trail = [(event["event"], event["caller"], event["principal"], event["job"]) for event in server.audit()]
    assert {("started", "worker", "team-a", ran.id), ("denied", "worker", "team-b", None)} <= set(trail)


@asynchronous
async def test_a_job_that_a_draining_server_refuses_goes_back_to_the_queue(fence, url, worker, serve):
    draining = serve()
    worker("--socket", draining.socket)
    async with Workers(url) as workers:
        await workers.launch(UNTIL_WOKEN)
        await until(lambda: fence.named("sleep"))
        draining.process.terminate()
        await until(lambda: draining.logged("draining"))
        job = await workers.launch(["true"])
        await until(lambda: draining.logged("refused"))
        draining.stop()
        serve()
        assert (await workers.wait(job)).ok


@asynchronous
async def test_the_database_url_is_nowhere_in_the_child(postgres, url, monkeypatch):
    """The worker is this process, which has the URL in its memory and passes it to every child in the environment."""
    monkeypatch.setenv("DATABASE_URL", url)
    probe = sh(
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; ls -l /proc/[0-9]*/fd/; "
        f"test -S {postgres.folder}/.s.PGSQL.5432 && echo socket-in-reach; echo probed"
    )
    outside = subprocess.run(sh(probe[2].replace("[0-9]*", "$$")), capture_output=True).stdout
    assert url.encode() in outside
    assert b"socket-in-reach\nprobed" in outside

    working = asyncio.create_task(work(url))
    async with Workers(url) as workers:
        result = await workers.wait(await workers.launch(probe))
        files = await workers.wait(
            await workers.launch(sh("tar -c /etc /home /tmp /workspace /dev/shm"), limits=Limits(output="64M"))
        )
    working.cancel()
    with pytest.raises(asyncio.CancelledError):
        await working
    assert b"PATH=" in result.stdout.data
    assert b"socket-in-reach\n" not in result.stdout.data
    assert result.stdout.data.endswith(b"probed\n")
    assert (b"job:x:1000" in files.stdout.data, files.stdout.dropped) == (True, 0)
    assert PASSWORD.encode() not in result.stdout.data + result.stderr.data + files.stdout.data


@asynchronous
async def test_secrets_stay_out_of_records_and_logs(postgres, url, worker):
    def dump():
        return subprocess.check_output([postgres.programs / "pg_dump", url], text=True)

    secret = b"hunter2"
    async with Workers(url) as workers:
        job = await workers.launch(["true"], env={"TOKEN": secret.decode()})
        assert secret.hex() in dump()
        process = worker(stderr=subprocess.PIPE)
        assert (await workers.wait(job)).ok
    process.terminate()
    kept = dump() + process.communicate()[1]
    assert "Processing" in kept
    assert not [text for text in (secret.hex(), secret.decode(), PASSWORD) if text in kept]
    for wrong in (url.replace("://", "//"), url.replace("5432", "5433")):
        with pytest.raises(EntombError) as error:
            await Workers(wrong).__aenter__()
        assert PASSWORD not in f"{error.value} {error.value.__context__}"


@asynchronous
async def test_old_files_expire_and_a_newer_schema_is_refused(url, worker):
    async with Workers(url) as workers:
        first = worker()
        result = await workers.wait(await workers.launch(["touch", "a"], collect=["a"]))
        first.terminate()
        assert await workers.read(result.artifacts[0]) == b""
        worker("--retention", "0")
        await until(lambda: not query(url, "SELECT 1 FROM entomb_files"))
        assert await workers.wait(result) == result
    query(url, "UPDATE entomb_settings SET value = '2' WHERE name = 'version'")
    with pytest.raises(EntombError, match="schema version 2, from a newer Entomb"):
        await Workers(url).__aenter__()


@asynchronous
async def test_a_worker_on_a_server_refuses_a_state_folder():
    with pytest.raises(ValueError, match="socket or state"):
        await work("postgresql://", socket="sock", state="state")
