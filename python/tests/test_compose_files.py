"""Reading compose files. The expected values are from the Compose Specification."""

import os
from pathlib import Path

import pytest

from compose_support import write
from entomb import Limits, Mount
from entomb.compose import Build, ComposeError, Healthcheck, OutsideError, load
from entomb.compose._images import source_of


def service(keys, rest="", **options):
    write({"task/compose.yaml": f"services:\n  a: {{image: i, {keys}}}\n{rest}"})
    return load("task/compose.yaml", **options)["a"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("$SET-${SET}x $$SET 5$ $1", "v-vx $SET 5$ $1"),
        ("${EMPTY:-d} ${EMPTY-d} ${UNSET-d} ${SET:-d}", "d  d v"),
        ("${EMPTY:+r} ${EMPTY+r} ${UNSET+r} ${SET:+r}", " r  r"),
        ("${UNSET:-${EMPTY:-{$SET}}}. ${SET:?}${EMPTY?}", "{v}. v"),
        ("[$HOME] $TRICK", "[] $SET"),
    ],
)
def test_variables_come_from_the_caller_alone(written, meant):
    assert service(f"user: '{written}'", variables={"SET": "v", "EMPTY": "", "TRICK": "$SET"}).user == meant


def test_the_environment_is_as_it_was_typed_and_overrides_its_files(monkeypatch):
    monkeypatch.setenv("SECRET", "secret")
    write(
        {
            "task/.env": "GIVEN=loses\nDEFAULT=d",
            "task/more.env": "\ufeff# note\r\nexport A=\"$DEFAULT $SECRET\"\r\nB='$A' # note\r\n"
            "C=${A}c\r\nNO=loses\r\nSECRET",
        }
    )
    keys = "env_file: [more.env, {path: none, required: false}], environment: "
    keys += "{NO: no, T: True, PORTS: 22:22, N: 5, GIVEN: , SECRET: , EMPTY: ''}"
    assert service(keys, variables={"GIVEN": "g"}).environment == {
        **{"A": "d ", "B": "$A", "C": "d c", "NO": "no", "T": "true"},
        **{"PORTS": "22:22", "N": "5", "GIVEN": "g", "EMPTY": ""},
    }


def test_quoted_values_have_composes_escapes():
    """From compose-go's dotenv parser."""
    lines = [r'A="pa\$word"', r"B='a\\b\'c'", r'C="\t\"\\\0101\q$$"', r"D=a\$$b"]
    write({"task/more.env": "\n".join(lines)})
    environment = service("env_file: more.env\t").environment
    assert environment == {"A": "pa$word", "B": r"a\\b'c", "C": '\t"\\A\\q$', "D": r"a\$b"}


def test_a_later_file_is_merged_over_an_earlier_one(folder):
    base = {"build": "${CONTEXT}", "command": ["sleep", "1"], "environment": ["A=1", "B=2"], "tmpfs": "/a"}
    text = """\ufeff
x-shared: &shared {mem_limit: 0.5gb, user: loses}
services:
  main:
    <<: *shared
    user: 7
    build: {target: test}
    command: echo 'a b'
    environment: {B: 3}
    tmpfs: ["/b:exec,mode=700"]
    volumes: ["./data:/data:ro,z"]
    deploy: {resources: {limits: {cpus: '1.5'}, reservations: {memory: 1G}}}
    healthcheck: {test: exit 0, interval: 1m0.5s}
    ports: ["80:80"]
    x-mine: 1
  debugger: {image: i, profiles: [debug]}
"""
    write({"task/compose.yaml": text.replace("\n", "\r\n"), "task/data": ""})
    options = {"variables": {"CONTEXT": str(folder / "task")}}
    [main] = load({"services": {"main": base}}, "task/compose.yaml", **options).values()
    assert main.build == Build(folder / "task", file=folder / "task/Dockerfile", target="test")
    assert (main.command, main.environment, main.user) == (("echo", "a b"), {"A": "1", "B": "3"}, "7")
    assert (main.tmpfs, main.mounts) == ({"/a": 0o1777, "/b": 0o700}, (Mount(folder / "task/data", "/data"),))
    assert main.limits == Limits(memory=512 << 20, cpus=1.5)
    assert main.healthcheck == Healthcheck(test=("CMD-SHELL", "exit 0"), interval=60.5)
    assert main.extensions == {"x-mine": "1"}


def test_networks_become_groups_and_rules():
    uses = {"a": ["inner", "outer"], "b": ["inner"], "c": []}
    services = {name: {"image": "i", "networks": networks} for name, networks in uses.items()}
    services["d"] = {"image": "i", "network_mode": "none"}
    file = {"services": services, "networks": {"inner": {"internal": True}, "outer": None}}
    assert [(one.network, one.allow) for one in load(file).values()] == [
        *(("a", ("public",)), ("a", ()), ("c", ("public",)), (None, ()))
    ]
    services["c"]["networks"] = ["outer"]
    with pytest.raises(ComposeError, match="a reaches both b and c"):
        load(file)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("privileged: true, devices: [/dev/kvm]", "a.privileged: is not supported; services.a.devices: is not"),
        ("volumes: ['.:/app']", "a.volumes: the writable bind of '.'"),
        ("deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}", "reservations.devices: is not"),
        ("network_mode: host", "a.network_mode: 'host' is not supported"),
        ("extra_hosts: ['h:host-gateway']", "host-gateway is not supported"),
        ('extra_hosts: ["h\\nb:10.0.0.1"]', "is not NAME:ADDRESS"),
        ("cap_add: [CHOWN, NET_ADMIN]", "'NET_ADMIN' is not supported"),
        ("platform: windows", "a.platform: 'windows'"),
        ("tmpfs: '/a:size=1m'", "a.tmpfs: the option 'size=1m'"),
        ("networks: [other]", "'other' is not defined"),
        ("depends_on: [a]", "wait for each other"),
        ("depends_on: [b]", "'b' is no service"),
        ("mem_limit: lots", "a.mem_limit: 'lots' is no size"),
        ("user: '${NAME:?say who}'", "NAME needs a value: say who"),
        ("user: '${NAME'", "begins no variable"),
        ("image: twice", "line 2: 'image' is given twice"),
        ("ports: !reset []", "!reset is not supported"),
        ('"\\e[2J": 1', r"a\.\?\[2J: is not supported"),
        ("command: [", "is not YAML"),
        ("env_file: pipe", "not a regular file"),
        pytest.param("x-a: " + "[" * 2000 + "]" * 2000, "nested too deeply|nesting depth", id="deep"),
        pytest.param("x-a: " + "a" * (1 << 20), "over 1 MiB", id="long"),
        pytest.param(
            "x-0: &n0 {a: 1}, " + ", ".join(f"x-{n + 1}: &n{n + 1} {{<<: [*n{n}, *n{n}]}}" for n in range(40)),
            "over 100,000 values",
            id="aliases",
        ),
    ],
)
def test_what_cannot_be_run_as_docker_would_is_refused_by_name(keys, complaint):
    Path("task").mkdir()
    os.mkfifo("task/pipe")
    with pytest.raises(ComposeError, match=complaint):
        service(keys)


@pytest.mark.parametrize(
    "keys",
    [
        "build: PATH",
        "build: {dockerfile: PATH/file}",
        "env_file: PATH/file",
        "volumes: ['PATH:/a:ro']",
        "volumes: [{type: bind, source: PATH, target: /a, read_only: true}]",
    ],
)
def test_no_path_leads_out_of_the_root(folder, keys):
    write({"outside/file": "A=1", "task/compose.yaml": ""})
    Path("task/link").symlink_to("../outside")
    for path in ("../outside", "./link", f"{folder}/outside"):
        assert service(keys.replace("PATH", path), root=folder)
        with pytest.raises(OutsideError):
            service(keys.replace("PATH", path))


@pytest.mark.parametrize("name", ["compose.yaml", ".env"])
def test_a_file_of_the_task_may_not_be_a_link_to_the_outside(name):
    write({"outside": "# note", "task/other": ""})
    Path("task", name).symlink_to("../outside")
    with pytest.raises(OutsideError):
        load("task/compose.yaml")


def test_an_images_name_is_completed_as_docker_does():
    digest = "@sha256:" + "0" * 64
    names = ["debian", "a/b:1", "localhost:5000/a:latest", f"example.org/a/b:1{digest}"]
    assert [source_of(name).removeprefix("docker://") for name in names] == [
        *("docker.io/library/debian", "docker.io/a/b:1", "localhost:5000/a", f"example.org/a/b{digest}")
    ]
