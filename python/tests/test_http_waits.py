"""A caller that hangs up gives back what its wait held, in the gateway and in the supervisor."""

import asyncio
import json
from contextlib import aclosing, closing

import pytest

from entomb import Supervisor
from entomb.http._caller import Caller, Share
from support import asynchronous, sh, until


@pytest.mark.parametrize(("route", "count"), [("/output", 130), ("?wait=true", 1100)])
def test_hang_ups_do_not_use_up_a_share(gateway, route, count):
    http = gateway()
    job = "/jobs/" + http("POST /jobs?wait=false", {"argv": sh("echo up; exec sleep 999")}).json["id"]
    with closing(http.send(f"GET {job}?wait=true")) as staying:
        for _ in range(count):
            with closing(http.send(f"GET {job}{route}")) as leaving:
                # Either answer shows that the gateway has taken the request.
                assert (leaving.getresponse() if route == "/output" else http(f"GET {job}")).status == 200
        assert http(f"DELETE {job}").json["verdict"] == "cancelled"
        assert json.load(staying.getresponse())["verdict"] == "cancelled"


@asynchronous
async def test_the_supervisor_is_left_with_no_call():
    async with Supervisor() as supervisor:
        job = await supervisor.launch(sh("echo up; exec sleep 999"), principal="ann")
        unanswered = (await supervisor._connection())._calls
        share = Share()
        caller = Caller(supervisor, "ann", share)
        await caller.start_waiting(job.id)
        waiting = asyncio.create_task(supervisor.wait(job))
        async with aclosing(supervisor.logs(job)) as chunks:
            await anext(chunks)
            assert len(unanswered) >= 3
        caller.release()
        waiting.cancel()
        await until(lambda: not unanswered)
        assert (share.requests, share.waits) == (0, {})
        assert (await supervisor.observe(job)).state == "running"
