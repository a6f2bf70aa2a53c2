import dataclasses
import json
import pickle
import subprocess
import threading
import typing
from datetime import timedelta
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import entomb
from entomb import Input, Limits, Mount, Network, Repo, Request, Result, Warm
from entomb._request import as_document
from entomb._request_types import Fields
from support import PROGRAM, make_repository, sh


def test_every_field_reaches_the_job(folder):
    make_repository(folder / "app", {"src/tracked": "tracked\n"})
    for name in ("data/kept", "data/a.tmp", "data/b.log", "tools/tool", "cache/warm", "typed"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name + "\n")
    script = "#!/bin/sh\ncat - tracked ../data/* /opt/t/tool ../cache/warm; od -An -tx1 ../raw; echo $A; ulimit -s"
    result = entomb.run(
        Request(
            [Path("../run")],
            cwd="src",
            env={"A": "a b"},
            stdin=Path("typed"),
            repo=Repo("app", "main", depth=1),
            inputs=[
                Input("run", text=script, executable=True),
                Input("raw", data=b"\xff\0"),
                Input(path="data", exclude=["*.tmp"]),
            ],
            exclude=["*.log"],
            mounts=[Mount("tools", "/opt/t")],
            overlays=[Mount(Path("cache"), "cache")],
            diff=True,
            limits=Limits(wall=timedelta(minutes=1), cpu=30.5, memory="256MiB", stack=1 << 20, cores=range(1)),
            waive=["pids"],
            principal="ci",
            labels={"run": "7"},
        )
    )
    assert result.stdout.text == "typed\ntracked\ndata/kept\ntools/tool\ncache/warm\n ff 00\na b\n1024\n", result
    assert (result.ok, result.principal, result.labels, len(result.commit)) == (True, "ci", {"run": "7"}, 40)
    assert [artifact.path for artifact in result.artifacts] == ["changes.patch"]


def test_the_current_folder_fills_the_workspace(folder):
    (folder / "here").write_text("x")
    assert entomb.run(["ls"], inputs=["."]).stdout.text == entomb.run(["ls"], inputs=[Path()]).stdout.text == "here\n"


def test_request_json_has_only_what_is_set(folder):
    repo = Repo("https://example.org/a", credential="token", addresses=["127.0.0.1"])
    assert Request(verb="test", params={"a": "b"}, repo=repo).to_json() == {
        "verb": "test",
        "params": {"a": "b"},
        "repo": {"url": "https://example.org/a", "credential": f"{folder}/token", "addresses": ["127.0.0.1"]},
    }


def test_a_job_reaches_only_the_targets_that_it_lists():
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.timeout = 60
        serving = threading.Thread(target=server.handle_request)
        serving.start()
        target = f"127.0.0.1:{server.server_port}"
        result = entomb.run(
            ["curl", "--silent", "--noproxy", "", f"http://{target}/", "http://127.0.0.1:9/"],
            network=Network([target]),
            limits=Limits(connections=2, traffic="1MiB"),
        )
        serving.join()
    assert "Directory listing" in result.stdout.text
    uses = [(use.target, use.allowed, use.received > 0, bool(use.reason)) for use in result.network]
    assert uses == [(target, True, True, False), ("127.0.0.1:9", False, False, True)]
    assert Result.from_json(result.to_json()) == result


def test_python_starts_warm():
    has_template = "print('/dump' in open('/proc/self/maps').read())"
    result = entomb.run(["python3", "-c", has_template], warm=Warm(["colorsys"]))
    assert (result.stdout.text, list(result.warnings)) == ("True\n", [])


def test_keywords_are_the_fields_of_a_request():
    of_request = typing.get_type_hints(Request)
    assert typing.get_type_hints(Fields) == {f.name: of_request[f.name] for f in dataclasses.fields(Request)[1:]}
    assert entomb.run({"argv": ["cat"], "stdin": {"text": "json"}}, stdin="keyword").stdout.text == "keyword"


def test_a_keyword_clears_a_field_of_a_dict_as_it_does_a_requests(folder):
    (folder / "secret").write_text("shown\n")
    full = Request(
        sh(f"cat - {folder}/secret; echo $A $http_proxy; id -un"),
        stdin="typed\n",
        env={"A": "set"},
        mounts=["secret"],
        network=Network(["127.0.0.1:9"]),
    )
    clearing = {"stdin": None, "env": {}, "mounts": [], "network": None, "user": None, "diff": False}
    assert entomb.run(full.to_json()).stdout.text.startswith("typed\nshown\nset http://")
    for request in (full, full.to_json() | {"user": "root", "diff": True}):
        assert entomb.run(request, **clearing).stdout.text == "\njob\n"
    assert entomb.run({"argv": ["cat"], "stdin": {"text": "json"}}, stdin=[b"streamed"]).stdout.text == "streamed"
    for field in dataclasses.fields(Request)[1:]:
        assert as_document({field.name: "given"}, {field.name: field.default}) == {}


def test_a_keyword_that_cannot_take_effect_is_refused():
    with pytest.raises(ValueError, match="socket or state"):
        entomb.open(socket="sock", state="state")
    with entomb.open() as box:
        box.close()
        with pytest.raises(entomb.EntombError, match="cannot save"):
            box.close(save="late")


def test_a_blocking_sandbox_has_every_method():
    assert [name for name in vars(entomb.Sandbox) if name[0] != "_" and name not in vars(entomb.BlockingSandbox)] == []


@pytest.mark.parametrize("wrong", [Request("echo hi"), Request(collect="out/**"), Request(inputs=[Input("a")])])
def test_the_usual_slips_are_type_errors(wrong):
    with pytest.raises(TypeError, match=r"must be a list|exactly one"):
        entomb.run(wrong)


def test_secrets_stay_out_of_reprs_and_errors():
    request = Request(["x"], env={"A": "hunter2\udcff"}, stdin="hunter2", inputs=[Input("f", text="hunter2")])
    result = entomb.run(request)
    assert (result.verdict, result.error.code) == ("refused", "invalid_request")
    assert "hunter2" not in repr(request) + repr(result)


def test_a_result_is_the_json_field_for_field():
    script = r"seq 9999; printf '\377' >&2; touch a $'\xff'; ln -s a $'l\xfe'"
    command = [PROGRAM, "run", "--json", "--output", "1K", "--collect", "*", "--label", "a=b", "--", *sh(script)]
    document = json.loads(subprocess.check_output(command))
    result = Result.from_json(document)
    assert result.to_json() == document
    assert pickle.loads(pickle.dumps(result)) == result
    assert (result.stdout.head, len(result.stdout.data), result.stderr.data) == (512, 1024, b"\xff")
    assert (result.artifact("\udcff").raw_path, result.skipped[0].raw_path) == (b"\xff", b"l\xfe")


def test_fields_of_later_releases_are_ignored():
    document = entomb.run(["touch", "a"], collect=["a"]).to_json()
    document["network"] = [{"target": "a:1", "allowed": True, "connections": 1, "sent": 2, "received": 3}]
    expected = Result.from_json(document)
    for part in (document, document["usage"], document["stdout"], *document["artifacts"], *document["network"]):
        part["novel"] = {"a": 1}
    assert Result.from_json(document) == expected
    assert expected.network == (entomb.Traffic("a:1", True, 1, 2, 3),)
