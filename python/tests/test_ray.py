import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from entomb import EntombError, Input, Limits, Request, _waiting
from support import ROOT, STUBBORN_TREE, eventually, sh

# Ray leaves files and sockets of its own unclosed.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")

BUILD = Request(sh("cp /bin/cat kitten; seq 400000 >big"), collect=["*"])
NUMBERS = b"".join(b"%d\n" % n for n in range(1, 400001))


@pytest.fixture
def farm(ray_cluster):
    from entomb.ray import Farm  # Ray may be imported only once the cluster has set its environment.

    if ray_cluster.other is None:
        ray_cluster.other = ray_cluster.add_node()
    with Farm() as farm:
        yield farm


def wake(fence):
    for pid in fence.named("sleep"):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_map_spreads_jobs_and_yields_as_they_end(farm, fence, ray_cluster):
    assert len(fence.named("entomb")) == 2
    outcomes = list(farm.map(["printf", str(n)] for n in range(100)))
    assert sorted((outcome.index, outcome.result.stdout.text) for outcome in outcomes) == [
        (n, str(n)) for n in range(100)
    ]
    assert {outcome.node for outcome in outcomes} == {ray_cluster.head.node_id, ray_cluster.other.node_id}

    endless = itertools.chain([Request(STUBBORN_TREE, limits=Limits(grace=0.1))], itertools.repeat(["true"]))
    ending = farm.map(endless)
    assert next(ending).index > 0
    assert eventually(lambda: len(fence.named("sleep")) == 3)
    ending.close()
    assert fence.named("sleep") == []
    assert [outcome.result.verdict for outcome in farm.map([{"argv": ["cat"], "stdin": "x"}])] == ["refused"]


def test_files_come_from_the_node_that_holds_them(farm, ray_cluster):
    builds = list(farm.map([BUILD, BUILD]))
    assert len({build.node for build in builds}) == len(list(ray_cluster.folder.glob("state-*/entomb/quarantine"))) == 2
    for build in builds:
        kitten, big = map(build.result.artifact, ("kitten", "big"))
        assert farm.read(big) == NUMBERS
        assert farm.adopt(build.result, build.node) == [Path(build.node, file.path) for file in build.result.artifacts]
        assert Path(build.node, "big").read_bytes() == NUMBERS

        use = Request(
            sh("./kitten | cmp - copy && wc -l <copy"), inputs=[kitten, Input("copy", artifact=big)], stdin=big
        )
        uses = list(farm.map([use, use]))
        assert len({outcome.node for outcome in uses}) == 2
        assert [outcome.result.stdout.text for outcome in uses] == ["400000\n"] * 2, uses
        strangers = farm.map([Request(["true"], inputs=[big], principal="other")] * 2)
        assert [outcome.result.ok for outcome in strangers] == [False] * 2
        farm.discard(build.result)
        with pytest.raises(EntombError, match="no files"):
            farm.read(big)


def test_a_dead_supervisor_is_replaced_and_its_files_remain(farm, fence):
    [build] = farm.map([BUILD])
    with ThreadPoolExecutor(1) as thread:
        outcomes = thread.submit(list, farm.map([["sleep", "999"]] * 2))
        assert eventually(lambda: len(fence.named("sleep")) == 2)
        for pid in fence.named("entomb"):
            os.kill(pid, signal.SIGKILL)
        assert [outcome.result.verdict for outcome in outcomes.result()] == ["lost"] * 2
    assert farm.read(build.result.artifact("big")) == NUMBERS


def test_a_fork_leaves_the_farm_to_its_parent(farm):
    [build] = farm.map([BUILD])
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            with pytest.raises(EntombError, match="forked"):
                next(farm.map([["true"]]))
            farm.__exit__()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert farm.read(build.result.artifact("big")) == NUMBERS


def test_a_stopped_actors_jobs_are_lost(farm, fence, monkeypatch):
    actors = [int(Path(f"/proc/{pid}/stat").read_text().split()[3]) for pid in fence.named("entomb")]
    with ThreadPoolExecutor(1) as thread:
        outcomes = thread.submit(list, farm.map([["sleep", "999"]] * 2))
        assert eventually(lambda: len(fence.named("sleep")) == 2)
        for pid in actors:
            os.kill(pid, signal.SIGSTOP)
        try:
            monkeypatch.setattr(_waiting, "SILENCE_SECONDS", 1)
            assert [outcome.result.verdict for outcome in outcomes.result(timeout=60)] == ["lost"] * 2
        finally:
            for pid in actors:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def test_the_grading_farm(python, ray_cluster):
    grader = python(ROOT / "examples/farm/grade.py", env=os.environ | {"RAY_ADDRESS": ray_cluster.cluster.address})
    flaws = ["cpu_limit", "too_many_processes", "output_limit", "memory_limit", "signaled", "wrong"]
    marks = {3 * place: f"9/10 {flaw}" for place, flaw in enumerate(flaws)} | {18: "0/10 does_not_compile"}
    assert grader.communicate()[0].splitlines() == [f"{n} {marks.get(n % 50, '10/10')}" for n in range(100)]


def map_while_a_node_dies(farm, fence, ray_cluster, retries):
    """Two jobs, one on each node. For each: its verdict, its attempts, and whether it ended on the dead node."""
    doomed = ray_cluster.other.node_id
    with ThreadPoolExecutor(1) as thread:
        ending = thread.submit(list, farm.map([sh("sleep 999; true")] * 2, retries=retries))
        assert eventually(lambda: len(fence.named("sleep")) == 2)
        ray_cluster.kill_other()
        assert eventually(lambda: len(fence.named("sleep")) == len(fence.named("entomb")) == 1)
        assert eventually(lambda: wake(fence) or ending.done())
    return sorted((outcome.result.verdict, outcome.attempts, outcome.node == doomed) for outcome in ending.result())


def test_a_dead_nodes_jobs_and_files_are_lost_and_a_new_node_gets_jobs(farm, fence, ray_cluster):
    builds = farm.map([BUILD, BUILD])
    [held] = [build.result.artifact("big") for build in builds if build.node == ray_cluster.other.node_id]
    assert map_while_a_node_dies(farm, fence, ray_cluster, retries=0) == [("exited", 1, False), ("lost", 1, True)]
    with pytest.raises(EntombError) as error:
        farm.read(held)
    [needy] = farm.map([Request(["true"], inputs=[held])])
    assert (error.value.code, needy.result.verdict, needy.result.error.code) == ("node_lost", "lost", "node_lost")

    ray_cluster.other = ray_cluster.add_node()
    assert any(outcome.node == ray_cluster.other.node_id for outcome in farm.map([["sleep", "0.1"]] * 1000))


def test_a_dead_nodes_jobs_are_retried_if_asked(farm, fence, ray_cluster):
    assert map_while_a_node_dies(farm, fence, ray_cluster, retries=1) == [("exited", 1, False), ("exited", 2, False)]
