import asyncio
import os
import signal
from pathlib import Path

import pytest
from pydantic_graph import GraphBuilder, reduce_list_append

from entomb import EntombError, Job, Request, Supervisor
from entomb.graph import Run, adopt_step, command_step, step_key
from support import asynchronous, eventually, sh, until

WORKFLOW = """
import asyncio, entomb, entomb.graph, pydantic_graph

g = pydantic_graph.GraphBuilder(deps_type=entomb.graph.Run, output_type=entomb.graph.Adopted)
build = entomb.graph.command_step("build", entomb.Request(["sh", "-c", "sleep 999; echo made >f"], collect=["f"]))
adopt = entomb.graph.adopt_step("adopt", "results")
g.add(g.edge_from(g.start_node).to(build), g.edge_from(build).to(adopt), g.edge_from(adopt).to(g.end_node))

async def main():
    async with entomb.Supervisor.connect("sock") as server:
        adopted = await g.build().run(deps=entomb.graph.Run("run-7", server))
    print(adopted.result.id, adopted.result.artifacts[0].state, *adopted.files)

asyncio.run(main())
"""


def graph_of(step):
    g = GraphBuilder(deps_type=Run)
    g.add(g.edge_from(g.start_node).to(step), g.edge_from(step).to(g.end_node))
    return g.build()


def test_a_killed_workflow_resumes_with_the_same_job(fence, python, serve):
    server = serve()
    first = python("-c", WORKFLOW)
    [sleeper] = eventually(lambda: fence.named("sleep"))
    first.kill()
    first.wait()
    second = python("-c", WORKFLOW)
    assert eventually(lambda: server.logged("resubmitted"))
    os.kill(sleeper, signal.SIGKILL)
    printed = [second.communicate()[0], python("-c", WORKFLOW).communicate()[0]]
    [started] = [event["job"] for event in server.audit() if event["event"] == "started"]
    assert printed == [f"{started} adopted results/f\n"] * 2
    assert Path("results/f").read_text() == "made\n"


@asynchronous
async def test_a_step_hands_on_quarantined_files_and_refuses_a_changed_request(serve):
    graph = graph_of(command_step("make", lambda ctx: Request(["touch", ctx.inputs], collect=["*"])))
    async with Supervisor.connect(serve().socket) as server:
        result = await graph.run(deps=Run("7", server), inputs="a")
        assert (result.key, result.artifact("a").state) == ("7/make", "quarantined")
        with pytest.raises(EntombError) as error:
            await graph.run(deps=Run("7", server), inputs="b")
        assert error.value.code == "key_conflict"
        other = await graph.run(deps=Run("8", server), inputs="b")
        adopted = await graph_of(adopt_step("adopt", lambda ctx: ctx.deps.run)).run(deps=Run("8", server), inputs=other)
        assert adopted.files == [Path("8/b")]


@asynchronous
async def test_a_mapped_step_has_a_job_for_each_instance(serve):
    g = GraphBuilder(deps_type=Run)
    each = command_step("each", lambda ctx: ["printf", ctx.inputs], instance=lambda ctx: ctx.inputs)
    gather = g.join(reduce_list_append, initial_factory=list)
    g.add(g.edge_from(g.start_node).map().to(each), g.edge_from(each).to(gather), g.edge_from(gather).to(g.end_node))
    async with Supervisor.connect(serve().socket) as server:
        results = await g.build().run(deps=Run("7", server), inputs=["a", "b/c"])
    assert {result.key: result.stdout.text for result in results} == {"7/each/a": "a", "7/each/b%2Fc": "b/c"}
    assert step_key("a/b", "c") != step_key("a", "b/c") != step_key("a", "b", "c")


@asynchronous
async def test_a_cancelled_workflow_leaves_its_job_to_be_found(fence, serve):
    async with Supervisor.connect(serve().socket) as server:
        graph = graph_of(command_step("nap", sh("echo up; exec sleep 999")))
        running = asyncio.create_task(graph.run(deps=Run("7", server)))
        await until(lambda: fence.named("sleep"))
        running.cancel()
        await asyncio.wait([running])
        job = Job(key=step_key("7", "nap"))
        assert (await anext(server.logs(job))).data == b"up\n"
        assert (await server.observe(job)).state == "running"
        assert (await server.cancel(job)).verdict == "cancelled"
