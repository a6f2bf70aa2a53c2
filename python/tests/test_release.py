"""Holds what was released. The files in tests/release/v1 were written by commit e92651c, and must never change."""

import importlib
import inspect
import json

import pytest

from entomb import EntombError, Job, Result
from entomb.workers import Workers
from postgres import query
from support import ROOT, asynchronous, sh

V1 = ROOT / "tests/release/v1"
KEYED = json.loads((V1 / "keyed_request.json").read_text())


def parameters_of(thing):
    """Each as its name, its kind, and whether it is required. Keywords from `Unpack[Fields]` count one by one."""
    found = []
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD and hasattr(parameter.annotation, "__args__"):
            found += [[name, "KEYWORD_ONLY", False] for name in parameter.annotation.__args__[0].__annotations__]
        elif parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            found.append([parameter.name, parameter.kind.name, parameter.default is parameter.empty])
    return found


def look_up(path):
    module, _, names = path.partition(":")
    thing = importlib.import_module(module)
    for name in names.split("."):
        thing = getattr(thing, name)
    return thing


def test_released_names_take_the_released_arguments():
    for path, old in json.loads((V1 / "python_names.json").read_text()).items():
        thing = look_up(path)
        if old is None:
            continue
        now = parameters_of(thing)
        by_position = [name for name, kind, _ in old if kind != "KEYWORD_ONLY"]
        assert [name for name, kind, _ in now if kind != "KEYWORD_ONLY"][: len(by_position)] == by_position, path
        assert [parameter for parameter in old if parameter not in now] == [], path
        assert [parameter for parameter in now if parameter[2] and parameter not in old] == [], path


def test_released_results_are_read():
    results = [Result.from_json(json.loads(line)) for line in (V1 / "results.jsonl").read_text().splitlines()]
    assert [result.verdict for result in results] == [*["exited"] * 4, "start_failed", "wall_limit", "lost"]
    assert (results[0].stdout.text, results[0].stderr.data) == ("typed\ncafé\n", b"\xff")
    assert all(Result.from_json(result.to_json()) == result for result in results)


@asynchronous
async def test_released_workers_database_opens_whole(url, worker, folder):
    query(url, (V1 / "workers.sql").read_text())
    async with Workers(url) as workers:
        job = await workers.launch(KEYED)
        assert job.result == Result.from_json(json.loads((V1 / "workers_result.json").read_text()))
        with pytest.raises(EntombError, match="different"):
            await workers.launch(KEYED | {"env": {"WORD": "other"}})
        await workers.adopt(job, "got")
        assert (folder / "got/out/a").read_text() + (folder / "got/_home/h").read_text() == "one\nhome\n"
        assert (await workers.observe(Job(key="waiting"))).state == "queued"
        worker("--retention", "315360000")
        assert (await workers.wait(Job(key="waiting"))).stdout.text == "waited\n"
        assert (await workers.wait(await workers.launch(sh("echo new")))).stdout.text == "new\n"
