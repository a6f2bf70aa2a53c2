"""`entomb schema`, held to the program by a real validator."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from entomb import EntombError, Result, Supervisor
from entomb._request_types import Fields
from support import PROGRAM, ROOT, asynchronous, sh

RELEASE = ROOT / "tests/release"
# Of each JSON type, in the forms that some field takes and another does not.
VALUES = [None, True, False, 0, 2, -1, 1.5, "", "2", "x", "kill", [], [0], ["x"], [None], {}, {"x": "y"}, {"x": 1}]


def schema(*words):
    return json.loads(subprocess.check_output([PROGRAM, "schema", *words]))


def validator(*words):
    Draft202012Validator.check_schema(document := schema(*words))
    return Draft202012Validator(document)


def strict_result_validator():
    """A result may gain fields in later releases, but this release must have described each of its own."""
    text = json.dumps(schema("result"))
    close = {"additionalProperties": False}
    return Draft202012Validator(json.loads(text, object_hook=lambda part: part | close if "required" in part else part))


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def variations(of):
    """Each of VALUES in each place of a document that has only what it needs otherwise."""
    yield from VALUES
    if "items" in of:
        yield from ([item] for item in variations(of["items"]))
    sources = [name for form in of.get("oneOf", ()) for name in form.get("required", ())]
    for name, inner in of.get("properties", {}).items():
        needed = dict.fromkeys(of.get("required", ()), "x") | ({"text": "x"} if sources and name not in sources else {})
        yield from (needed | {name: value} for value in variations(inner))


def test_the_python_classes_are_those_of_the_schema():
    subprocess.run([sys.executable, ROOT / "tools/python_types.py", PROGRAM, "--check"], check=True)
    assert {"version", "argv", *Fields.__annotations__} == schema("request")["properties"].keys()


def test_released_and_documented_requests_are_valid():
    requests = [json.loads(file.read_text()) for file in RELEASE.glob("v*/*_request.json")]
    requests += [line["request"] for line in lines_of((RELEASE / "v2/requests.jsonl").read_text())]
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text()
        for start in re.finditer(r'\{\s*"argv": \[(?!\.\.\.)', text):
            requests.append(json.JSONDecoder().raw_decode(text, start.start())[0])
    assert len(requests) > 15
    any_kind = validator("request")
    for request in requests:
        any_kind.validate(request)


@asynchronous
async def test_what_the_schema_refuses_the_program_refuses():
    any_kind = validator("request")
    fields = [found for found in variations(any_kind.schema) if isinstance(found, dict) and found]
    valid = [field for field in fields if any_kind.is_valid(field)]
    malformed = [field for field in fields if field not in valid]
    assert min(len(valid), len(malformed)) > 300

    async def error_of_job(field):
        return (await supervisor.run({"argv": ["true"]} | field)).error

    async def error_of_command(field):
        return (await box.run({"argv": ["true"]} | field)).error

    async def error_of_sandbox(field):
        with pytest.raises(EntombError) as refusal:
            await supervisor.open(field)
        return refusal.value

    async def assert_refused(refused, error_of):
        for field, error in zip(refused, await asyncio.gather(*map(error_of, refused)), strict=True):
            assert error, field
            assert (error.code, re.match(r"\w+", error.message)[0]) == ("invalid_request", *field), field

    async with Supervisor() as supervisor, supervisor.open() as box:
        await assert_refused(malformed, error_of_job)
        for kind, error_of in (("job", error_of_job), ("sandbox", error_of_sandbox), ("command", error_of_command)):
            of_kind = validator("request", kind)
            misplaced = [field for field in valid if not of_kind.is_valid(field)]
            assert misplaced
            await assert_refused(misplaced, error_of)


def test_the_schema_has_each_kinds_fields_and_defaults():
    job, sandbox, command = (schema("request", kind)["properties"] for kind in ("job", "sandbox", "command"))
    assert ["argv" in kind for kind in (job, sandbox, command)] == [True, False, True]
    walls = [kind["limits"]["properties"]["wall"].get("default") for kind in (job, sandbox, command)]
    assert walls == ["10m", "1h", None]
    assert schema("request")["properties"]["limits"]["properties"]["idle"]["x-kinds"] == ["sandbox"]


@pytest.mark.parametrize("words", [["policy"], ["request", "verb"], ["result", "job"]])
def test_a_schema_that_does_not_exist_is_refused(words):
    ended = subprocess.run([PROGRAM, "schema", *words], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, words[-1] in ended.stderr) == (125, "", True)


def test_results_of_every_verdict_are_valid():
    requests = [
        {"argv": sh(r"seq 9999; printf '\377' >&2; touch $'\xff'; ln -s a $'l\xfe'"), "limits": {"output": "1K"}}
        | {"collect": ["*"], "labels": {"a": "b"}},
        {"argv": sh("cat /etc/shadow; curl -s --noproxy '' http://127.0.0.1:9/"), "explain": True}
        | {"network": {"allow": ["127.0.0.1:7"]}},
        {"argv": ["echo"], "partner": {"argv": ["cat"]}},
        {"argv": sh("kill -ABRT $$")},
        {"argv": ["sleep", "99"], "limits": {"wall": "10ms"}},
        {"argv": sh("while :; do :; done"), "limits": {"cpu": "10ms"}},
        {"argv": ["tail", "/dev/zero"], "limits": {"memory": "8MiB"}},
        {"argv": ["yes"], "limits": {"output": "1K", "on_output_limit": "kill"}},
        {"argv": sh("head -c 2M /dev/zero >large"), "limits": {"disk": "1MiB"}},
        {"argv": []},
        {"argv": ["no-such-program"]},
    ]
    ended = subprocess.run(
        [PROGRAM, "batch", "-"], input="\n".join(map(json.dumps, requests)).encode(), stdout=subprocess.PIPE
    )
    results = [{name: value for name, value in line.items() if name != "line"} for line in lines_of(ended.stdout)]
    results.append(asyncio.run(cancelled_result()))
    # These were stored by earlier releases, and one of them is `lost`.
    for release in ("v1", "v2"):
        results += lines_of((RELEASE / release / "results.jsonl").read_text())
    strict = strict_result_validator()
    assert {result["verdict"] for result in results} == set(strict.schema["properties"]["verdict"]["enum"])
    for result in results:
        result.pop("state", None)  # A server adds it.
        strict.validate(result)
        strict.validate(Result.from_json(result).to_json())


async def cancelled_result():
    async with Supervisor() as supervisor:
        job = await supervisor.launch(["sleep", "99"])
        return (await supervisor.cancel(job)).to_json()


def test_missed_speedups_are_read_and_written():
    document = lines_of((RELEASE / "v2/results.jsonl").read_text())[0]
    assert "missed_speedups" not in Result.from_json(document).to_json()
    missed = [{"name": "warm", "reason": "it has a cache"}]
    result = Result.from_json(document | {"missed_speedups": missed})
    assert (result.missed_speedups[0].reason, result.to_json()["missed_speedups"]) == ("it has a cache", missed)


def test_the_openapi_page_describes_what_the_gateway_takes_and_gives(gateway):
    http = gateway()
    page = http("GET /openapi.json").json

    def validator_of(body):
        return Draft202012Validator(body["content"]["application/json"]["schema"] | {"components": page["components"]})

    jobs = page["paths"]["/jobs"]["post"]
    request = {"argv": ["echo"], "partner": {"argv": ["cat"]}}
    validator_of(jobs["requestBody"]).validate(request)
    assert not validator_of(jobs["requestBody"]).is_valid({"partner": {"argv": "cat"}})
    assert not validator_of(page["paths"]["/sandboxes"]["post"]["requestBody"]).is_valid(request)
    result = http("POST /jobs", request).json
    validator_of(jobs["responses"]["200"]).validate(result)
    assert not validator_of(jobs["responses"]["200"]).is_valid(result | {"partner": {}})
