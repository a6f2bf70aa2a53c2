"""Holds what was released. tests/release/release.hpp says what wrote the files, which must never change."""

import importlib
import inspect
import json
import re
from string import Template

import pytest

from entomb import EntombError, Job, Result
from entomb.workers import Workers
from postgres import query
from support import ROOT, asynchronous, sh

V1 = ROOT / "tests/release/v1"
V2 = ROOT / "tests/release/v2"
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


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def assert_holds(old, now, place):
    """A later release may add fields to an object, and nothing else. Values that vary are named in parentheses."""
    kinds = {"(any)": object, "(number)": int | float, "(text)": str}
    if isinstance(old, dict):
        assert old.keys() <= now.keys(), place
        for name in old:
            assert_holds(old[name], now[name], f"{place}/{name}")
    elif isinstance(old, list):
        assert len(now) == len(old), place
        for index, item in enumerate(old):
            assert_holds(item, now[index], f"{place}/{index}")
    elif old in kinds:
        assert isinstance(now, kinds[old]), place
    else:
        assert now == old, place


@pytest.mark.parametrize("release", [V1, V2], ids=["v1", "v2"])
def test_released_names_take_the_released_arguments(release):
    for path, old in json.loads((release / "python_names.json").read_text()).items():
        thing = look_up(path)
        if old is None:
            continue
        now = parameters_of(thing)
        by_position = [name for name, kind, _ in old if kind != "KEYWORD_ONLY"]
        assert [name for name, kind, _ in now if kind != "KEYWORD_ONLY"][: len(by_position)] == by_position, path
        assert [parameter for parameter in old if parameter not in now] == [], path
        assert [parameter for parameter in now if parameter[2] and parameter not in old] == [], path


def test_released_results_are_read():
    results = [Result.from_json(line) for line in lines_of(V1 / "results.jsonl")]
    assert [result.verdict for result in results] == [*["exited"] * 4, "start_failed", "wall_limit", "lost"]
    assert (results[0].stdout.text, results[0].stderr.data) == ("typed\ncafé\n", b"\xff")
    assert all(Result.from_json(result.to_json()) == result for result in results)


def test_results_of_the_second_release_are_read():
    results = [Result.from_json(line) for line in lines_of(V2 / "results.jsonl")]
    judged, explained = results[3], results[9]
    assert (judged.ended_first, judged.partner.exit_code, judged.artifact("partner/heard").size) == ("job", 0, 10)
    assert judged.image == lines_of(V2 / "trees.jsonl")[2]["digest"]
    assert (explained.denied[0].kind, explained.denied[0].what) == ("path", "/etc/shadow")
    assert all(Result.from_json(result.to_json()) == result for result in results)


def test_released_modules_take_the_released_flags(python):
    for module, flags in json.loads((V2 / "module_flags.json").read_text()).items():
        assert set(flags) <= set(re.findall(r"-[\w-]+", python("-m", module, "--help").stdout.read())), module


def test_released_routes_answer_as_they_did(gateway):
    """Replays a conversation that uses every route and query parameter. `$NAME` is the id from the step so named."""
    http = gateway("--tokens", V2 / "tokens.toml", "--languages", V2 / "languages.toml", "--state", "state")
    ids = {}
    for step in lines_of(V2 / "http.jsonl"):
        reply = http(Template(step["line"]).substitute(ids), step.get("body"), token="not-a-secret-of-team-a")
        kind = reply.headers.get_content_type() if reply.body else None
        assert (reply.status, kind) == (step["status"], step["type"]), (step["line"], reply.body)
        if kind == "application/octet-stream":
            answers = [reply.body.decode()]
        else:
            answers = [json.loads(line) for line in reply.body.splitlines()]
        assert_holds(step["answers"], answers, step["line"])
        if "name" in step:
            ids[step["name"]] = answers[0]["id"]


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
