import json
import re
import shutil
import signal
import socket
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path

import pytest

from entomb import Request
from gateway import Gateway
from support import PROGRAM, STUBBORN_TREE, eventually, sh

ANN, BOB = "a" * 16, "b" * 16


@pytest.fixture
def tokens(folder):
    (folder / "tokens.toml").write_text(f'\ufeffann = "{ANN}"\r\nbob = ["{BOB}"]')
    return "--tokens", "tokens.toml"


def test_a_job_gives_its_result_its_output_and_its_files(gateway):
    http = gateway()
    result = http("POST /jobs", {"argv": sh("seq 400000 >'a b'; echo hi; exit 3"), "collect": ["a b"]}).json
    assert (result["exit_code"], result["stdout"]["text"]) == (3, "hi\n")
    file = http(f"GET /jobs/{result['id']}/artifacts/a%20b")
    assert file.body.split() == [b"%d" % number for number in range(1, 400_001)]
    assert file.headers["Content-Disposition"] == "attachment"
    assert http(f"DELETE /jobs/{result['id']}/artifacts").status == 204
    assert http(f"GET /jobs/{result['id']}/artifacts/a%20b").status == 404

    started = http("POST /jobs?wait=false", {"argv": sh("echo early; exec sleep 999")})
    assert started.status == 202
    job = f"/jobs/{started.json['id']}"
    following = http.send(f"GET {job}/output")
    lines = following.getresponse()
    assert json.loads(lines.readline())["output"]["text"] == "early\n"
    assert http(f"GET {job}").json["state"] == "running"
    assert [(now["id"], now["step"]) for now in http("GET /activity").json] == [(started.json["id"], "run")]
    assert http(f"DELETE {job}").json["verdict"] == "cancelled"
    assert json.loads(lines.readline())["result"]["verdict"] == "cancelled"
    following.close()

    *_, last = streamed = [
        json.loads(line) for line in http("POST /jobs?stream=true", {"argv": ["seq", "3"]}).body.splitlines()
    ]
    assert "".join(line["output"]["text"] for line in streamed if "output" in line) == "1\n2\n3\n"
    assert last["result"]["exit_code"] == 0
    assert {"/jobs", "/run_code", "/sandboxes"} <= http("GET /openapi.json").json["paths"].keys()


def test_an_open_sandbox_takes_files_and_commands(gateway):
    http = gateway()
    box = "/sandboxes/" + http("POST /sandboxes", {"collect": ["out"]}).json["id"]
    assert http(f"PUT {box}/files/bin/go?executable=true", b"#!/bin/sh\nprintf '\\377' >out").status == 204
    assert http(f"POST {box}/commands", {"argv": ["bin/go"]}).json["exit_code"] == 0
    assert http(f"GET {box}/files/out").body == b"\xff"
    assert http(f"GET {box}/files/none").refusal == (404, "not_found")
    assert http(f"DELETE {box}").json["artifacts"][0]["path"] == "out"
    assert http(f"POST {box}/commands", {"argv": ["true"]}).refusal == (409, "sandbox_closed")


def test_a_files_path_is_exact(gateway):
    http = gateway()
    box = "/sandboxes/" + http("POST /sandboxes", {"collect": ["*"]}).json["id"]
    names = ["a", "a%ff", "a%fe", "a%ef%bf%bd", "a%0a", "a%0ab", "a%25ff", "a%3fb", "/tmp/a"]
    for name in names:
        assert http(f"PUT {box}/files/{name}", name.encode()).status == 204
    assert [http(f"GET {box}/files/{name}").body.decode() for name in names] == names
    assert http(f"PUT {box}/files/a%00b", b"").refusal == (400, "invalid_request")
    result = http(f"DELETE {box}").json
    assert len(result["artifacts"]) == len(names) - 1
    assert http(f"GET /jobs/{result['id']}/artifacts/a%ff").refusal == (400, "invalid_request")


def test_closing_saves_a_sandbox(gateway, folder):
    (folder / "root/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "root/bin/cat")
    subprocess.run([PROGRAM, "run", "--image", "./root", "--save", "base", "--", "cat"], check=True)
    http = gateway()
    box = "/sandboxes/" + http("POST /sandboxes", {"image": "base"}).json["id"]
    http(f"PUT {box}/files/work", b"kept")
    for line, body in ((f"DELETE {box}?save=", None), (f"DELETE {box}?safe=x", None), (f"DELETE {box}", {"save": "x"})):
        assert http(line, body).refusal == (400, "invalid_request")
    assert http(f"DELETE {box}?save=x").json["exit_code"] == 0
    assert http("POST /jobs", {"image": "x", "argv": ["cat", "work"]}).json["stdout"]["text"] == "kept"


def test_every_route_of_ours_refuses_what_it_does_not_know(gateway):
    http = gateway()
    box = http("POST /sandboxes", {}).json["id"]
    paths = http("GET /openapi.json").json["paths"]
    for path in paths.keys() - {"/run_code", "/v1/ping"}:
        for method in paths[path]:
            line = f"{method.upper()} {re.sub(r'{[a-z]+}', box, path)}"
            assert http(f"{line}?bogus=1", {}).json["error"]["message"].startswith("unknown query parameter"), line
            if method != "put":
                assert http(line, {"bogus": 1}).refusal == (400, "invalid_request"), line
    assert http("POST /jobs?wait=true&wait=false", {"argv": ["true"]}).refusal == (400, "invalid_request")
    assert http(f"GET /jobs/{box}").json["state"] == "open"


def gateway_with(python, setting):
    """With one of the constants of entomb.http._connections changed."""
    code = (
        f"import entomb.http._connections as c, runpy; c.{setting}; runpy.run_module('entomb.http', None, '__main__')"
    )
    return Gateway(python("-c", code, "--listen", "127.0.0.1:0"))


def connect(http, sent):
    connection = socket.create_connection(("127.0.0.1", http.port), timeout=60)
    connection.sendall(sent)
    return connection


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


PING = b"GET /v1/ping HTTP/1.1\r\nHost: localhost\r\n\r\n"


def test_a_connection_without_a_whole_header_is_closed(python):
    http = gateway_with(python, "IDLE_SECONDS = 1")
    silent, partial, second = connect(http, b""), connect(http, PING[:-2]), connect(http, PING)
    assert b"200 OK" in second.recv(1000)
    second.sendall(PING[:-2])
    assert b"HTTP" not in read_to_end(silent) + read_to_end(partial) + read_to_end(second)
    assert http("POST /jobs", {"argv": ["sleep", "1.5"]}).json["exit_code"] == 0
    assert b"longer than 64 KiB" in read_to_end(connect(http, PING[:-2] + b"Long: " + b"x" * 65500))


def test_idle_connections_make_room_for_new_ones(python):
    http = gateway_with(python, "_MOST_IDLE = 2")
    with connect(http, b"") as oldest, connect(http, b""):
        assert http("GET /v1/ping").json == "pong"
        assert oldest.recv(1) == b""


def test_a_caller_that_stops_reading_counts_as_gone(python, fence):
    http = gateway_with(python, "_STALL_SECONDS = 2")
    with closing(http.send("POST /jobs?stream=true", {"argv": ["yes"]})):
        assert eventually(lambda: fence.named("yes"))
        assert eventually(lambda: not fence.named("yes"))


def test_a_hang_up_behind_a_pipelined_request_is_noticed(gateway, fence):
    body = b'{"argv": ["sleep", "999"]}'
    job = b"POST /jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    with connect(gateway(), job + PING):
        assert eventually(lambda: fence.named("sleep"))
    assert eventually(lambda: not fence.named("sleep"))


@pytest.mark.parametrize(
    ("line", "body"),
    [
        ("POST /jobs", {"argv": STUBBORN_TREE, "limits": {"grace": 0}}),
        ("POST /jobs?stream=true", {"argv": STUBBORN_TREE, "limits": {"grace": 0}}),
        ("POST /run_code", {"language": "bash", "code": STUBBORN_TREE[2], "run_timeout": 600}),
    ],
)
def test_hanging_up_cancels_the_job(gateway, fence, line, body):
    connection = gateway().send(line, body)
    assert eventually(lambda: len(fence.named("sleep")) == 3)
    connection.close()
    assert eventually(lambda: not fence.named("sleep"))


INSIDE_ONLY = {"argv", "verb", "params", "env", "cwd", "exclude", "collect", "diff", "key", "principal", "labels"}
INSIDE_ONLY |= {"explain", "warm", "user", "save", "caches", "discard", "stdout_artifact", "transcript", "terminal"}
INSIDE_ONLY |= {"ends_with_partner"}


@pytest.mark.parametrize(("through_server", "name"), [(False, "secret"), (True, "secret"), (False, "/usr/bin/env")])
def test_without_a_policy_a_caller_can_name_nothing_of_the_host(gateway, serve, folder, through_server, name):
    (folder / "secret").write_text("secret")
    http = gateway("--socket", serve().socket) if through_server else gateway()
    secret = str(folder / name)
    asks = [
        {"inputs": [{"to": "x", "path": secret}]},
        {"stdin": {"path": secret}},
        {"mounts": [{"from": secret, "to": "x"}]},
        {"overlays": [{"from": str(Path(secret).parent), "to": "x"}]},
        {"preload": [secret]},
        {"scratch": str(Path(secret).parent)},
        {"repo": {"url": str(Path(secret).parent)}},
        {"image": str(Path(secret).parent)},
        {"image": "docker://127.0.0.1:1/x", "image_credential": secret},
        {"image": "docker://127.0.0.1:1/x", "image_addresses": ["127.0.0.1"]},
        {"network": {"allow": ["127.0.0.1:1"]}},
        {"volumes": [{"name": "another-callers", "to": "x"}], "limits": {"disk": "1MiB"}},
        {"waive": ["memory"]},
        {"limits": {"memory": "64GiB"}},
    ]
    # A new field fails this until it has an attempt above, or is known to name nothing of the host.
    assert {field.name for field in fields(Request)} == {name for ask in asks for name in ask} | INSIDE_ONLY | {
        "partner"
    }
    for ask in asks:
        assert http("POST /jobs", {"argv": ["true"]} | ask).refusal == (403, "denied"), ask
        if "stdin" not in ask:
            partnered = {"argv": ["true"], "partner": {"argv": ["true"]} | ask}
            assert http("POST /jobs", partnered).refusal == (403, "denied"), ask
            assert http("POST /sandboxes", ask).refusal == (403, "denied"), ask
    assert http("POST /jobs", {"argv": ["true"], "principal": "root"}).json["principal"] == "guest"


def test_a_token_is_a_principal_under_the_servers_policy(gateway, serve, folder, tokens):
    (folder / "data").write_text("granted")
    server = serve(
        policy=f"""
        principals.gateway = {{ uid = 0, acts_for = ["ann", "bob"] }}
        principals.ann = {{ argv = true, inputs = ["{folder}/data"] }}
        principals.bob = {{ argv = true, max_jobs = 1, max_queued = 1 }}"""
    )
    http = gateway("--socket", server.socket, *tokens)
    read = {"argv": ["cat"], "stdin": {"path": f"{folder}/data"}}
    result = http("POST /jobs", read, ANN).json
    assert (result["principal"], result["stdout"]["text"]) == ("ann", "granted")
    assert http("POST /jobs", read | {"principal": "ann"}, BOB).refusal == (403, "denied")
    assert http(f"GET /jobs/{result['id']}", None, BOB).refusal == (404, "not_found")
    for token in (None, "c" * 16):
        assert http("POST /jobs", read, token).refusal == (401, "unauthorized")
    assert {("ended", "ann"), ("denied", "bob")} <= {(event["event"], event["principal"]) for event in server.audit()}

    naps = [http("POST /jobs?wait=false", {"argv": ["sleep", "999"]}, BOB) for _ in range(3)]
    assert (naps[2].refusal, naps[2].headers["Retry-After"]) == ((429, "queue_full"), "1")
    assert http("POST /jobs", {"argv": ["true"]}, ANN).json["exit_code"] == 0


def test_without_tokens_only_programs_on_this_host_are_served(gateway, python):
    http = gateway()
    job = {"argv": ["true"]}
    assert http("POST /jobs", job).status == 200
    for header in ({"Origin": "http://page.example"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "page.example"}):
        assert http("POST /jobs", job, **header).refusal == (403, "denied")
    exposed = python("-m", "entomb.http", "--listen", "0.0.0.0:0", stderr=subprocess.PIPE)
    assert "without --tokens" in exposed.communicate()[1]


def test_a_bad_or_large_body_is_refused_and_harms_no_other_call(gateway):
    http = gateway()
    nap = http("POST /jobs?wait=false", {"argv": ["sleep", "999"]}).json["id"]
    assert eventually(lambda: http(f"GET /jobs/{nap}").json["state"] == "running")
    assert http("POST /jobs", **{"Content-Length": str(17 << 20)}).refusal == (413, "too_large")
    assert http("POST /jobs", b'"' * (15 << 20)).refusal == (413, "too_large")
    for body in (b"", b"[]", b"\xff", b"[" * 100_000, b'{"argv": ["a"], "argv": ["b"]}', b'{"argv": ["\\ud800"]}'):
        assert http("POST /jobs", body).refusal == (400, "invalid_request"), body[:20]
        assert http("POST /run_code", body).refusal == (400, "invalid_request"), body[:20]
    assert "the nearest known is 'argv'" in http("POST /jobs", {"args": ["true"]}).json["error"]["message"]
    assert http("POST /jobs", b'\xef\xbb\xbf{"argv": ["true"]}\r\n').status == 200
    assert http(f"GET /jobs/{nap}").json["state"] == "running"


def test_responses_that_are_not_read_count_in_the_callers_share(gateway, tokens):
    http = gateway(*tokens)
    box = "/sandboxes/" + http("POST /sandboxes", {}, ANN).json["id"]
    http(f"POST {box}/commands", {"argv": sh("yes | head -c 63M >f")}, ANN)
    with ExitStack() as stack:
        connections = (stack.enter_context(closing(http.send(f"GET {box}/files/f", None, ANN))) for _ in range(17))
        responses = [stack.enter_context(connection.getresponse()) for connection in connections]
        assert [response.status for response in responses] == [200] * 16 + [429]
        assert http("POST /jobs", {"argv": ["true"]}, BOB).status == 200
        assert responses[0].read() == b"y\n" * (63 << 19)


def test_it_serves_tls_and_ends_its_jobs_when_it_stops(gateway, fence, tokens):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", "cert", "-keyout", "key"], check=True, capture_output=True)
    http = gateway("--tls-cert", "cert", "--tls-key", "key", *tokens)
    body = json.dumps({"argv": STUBBORN_TREE}).encode()
    request = urllib.request.Request(f"{http.url}/jobs?wait=false", body, {"Authorization": f"Bearer {ANN}"})
    direct = urllib.request.ProxyHandler({})
    trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile="cert"))
    with urllib.request.build_opener(direct, trusting).open(request) as response:
        assert json.load(response)["principal"] == "ann"
    assert eventually(lambda: len(fence.named("sleep")) == 3)
    http.process.send_signal(signal.SIGTERM)
    assert http.process.wait() == 0
    assert not fence.named("sleep")
