"""The environment's own calls. What they should give comes from Harbor's Docker environment."""

import asyncio
import os
from pathlib import Path

import pytest
from harbor.models.task.config import NetworkPolicy
from harbor_support import make_task, started, store_base_image

from support import asynchronous


@pytest.fixture(autouse=True)
def base(folder):
    store_base_image()


async def said(environment, command, **options):
    result = await environment.exec(command, **options)
    return result.return_code, result.stdout


@asynchronous
async def test_commands():
    task = make_task(dockerfile="FROM base\nENV A=image B=image C=image\nWORKDIR /app\nUSER agent")
    async with started(task, {"env": {"B": "task", "C": "task"}}) as box:
        assert await said(box, "echo $A $B $C $PWD ~", env={"C": "$x"}) == (0, "image task $x /app /home/agent\n")
        assert await said(box, "id -u; pwd", user=0, cwd="/tmp") == (0, "0\n/tmp\n")
        assert await said(box, r"printf 'a\xff' >&2; exit 3") == (3, "a\ufffd")
        assert await said(box, "cat; kill -9 $$") == (137, None)
        assert await said(box, "touch /logs/{agent,verifier,artifacts}/file") == (0, None)
        assert (await said(box, "true", cwd="/missing"))[0] == (await said(box, "true", user="nobody"))[0] == 126

        with pytest.raises(RuntimeError, match="Command timed out after"):
            await box.exec("until [ -e /tmp/go ]; do sleep 0.01; done; touch /tmp/went", timeout_sec=0.1)
        assert await said(box, "touch /tmp/go; until [ -e /tmp/went ]; do sleep 0.01; done") == (0, None)

        lines = []

        async def hear(line, stream):
            lines.append(line)
            await box.upload_file(task / "task.toml", "/tmp/heard")

        with box.scoped_output_callback(hear):
            await box.exec("echo one; until [ -e /tmp/heard ]; do sleep 0.01; done; printf two")
        assert lines == ["one\n", "two"]

        flood = (await box.exec("echo first; head -c 70000000 /dev/zero | tr '\\0' x; echo last")).stdout
        assert (flood[:6], flood[-5:], len(flood) >> 20) == ("first\n", "last\n", 65)


@asynchronous
async def test_files_land_where_docker_puts_them():
    Path("note").write_text("note")
    async with started(make_task(dockerfile="FROM base\nWORKDIR /app\nUSER agent")) as box:
        for target in ("/new/name", "/app", "relative"):
            await box.upload_file("note", target)
        assert await said(box, "stat -c %U /new/name /app/note /relative") == (0, "root\n" * 3)
        await box.download_file("/new/name", "out/other")
        await box.download_file("/new/name", "out")
        await box.download_dir("/app", "out")
        assert {file.name: file.read_text() for file in Path("out").iterdir()} == dict.fromkeys(
            ["other", "name", "note"], "note"
        )
        with pytest.raises(RuntimeError, match="missing"):
            await box.download_file("/missing", "out/other")


@asynchronous
async def test_no_downloaded_link_leads_out(folder):
    inside = {"plain": "d/file", "d/up": "../plain", "d/top": ".."}
    outside = {"absolute": folder / "secret", "above": "../secret", "d/far": "../../secret", "bent": "d/top/../secret"}
    links = "; ".join(f"ln -s {target} {name}" for name, target in (inside | outside).items())
    Path("secret").write_text("secret")
    async with started(make_task()) as box:
        await box.exec(f"mkdir -p /out/d; cd /out; echo own >d/file; chmod 4777 d/file; mkfifo fifo; {links}")
        await box.download_dir("/out", "out")
        found = {str(path.relative_to("out")): path for path in Path("out").rglob("*")}
        assert set(found) == {"d", "d/file", *inside}
        assert {name: os.readlink(found[name]) for name in inside} == inside
        assert found["d/file"].stat().st_mode & 0o7777 == 0o755

        Path("out/planted").symlink_to(folder)
        await box.exec("mkdir /out/planted; echo changed >/out/planted/secret")
        with pytest.raises(RuntimeError, match="planted"):
            await box.download_dir("/out", "out")
    assert Path("secret").read_text() == "secret"


@asynchronous
async def test_network_modes():
    async def answer(_, writer):
        writer.write(b"reached")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        probe = f"cat </dev/tcp/127.0.0.1/{port}"
        listed = NetworkPolicy(network_mode="allowlist", allowed_hosts=["127.0.0.1", "localhost"])
        other = NetworkPolicy(network_mode="allowlist", allowed_hosts=["example.org", "*.example.org", "2606:4700::1"])
        closed, public = NetworkPolicy(network_mode="no-network"), NetworkPolicy()

        async def reaches(box, policy):
            await box.set_network_policy(policy)
            return await said(box, probe) == (0, "reached")

        task = make_task(dockerfile=f'FROM base\nRUN ["bash", "-c", "({probe}) >/built || true"]')
        async with started(task, network_policy=closed, allow=f"127.0.0.1:{port}") as box:
            assert await said(box, "cat /built") == (0, "reached")
            policies = [closed, public, other, listed, closed]
            assert [await reaches(box, policy) for policy in policies] == [False, True, False, True, False]
        async with started(task) as box:  # The task alone cannot open the way to the host.
            assert await said(box, "cat /built") == (0, None)
            assert [await reaches(box, policy) for policy in (public, listed)] == [False, False]


@asynchronous
async def test_what_cannot_hold_is_refused():
    def allowing(host):
        return {"phase_network_policies": [NetworkPolicy(network_mode="allowlist", allowed_hosts=[host])]}

    task = make_task()
    for options, cause in [
        (allowing("10.0.0.5"), "not public"),
        (allowing("64:ff9b::a00:5"), "not public"),
        (allowing("192.0.2.0/24"), "CIDR"),
        ({"config": {"gpus": 1}}, "GPU"),
        ({"config": {"docker_image": "./root"}}, "no image's name"),
        ({"mounts": [{"type": "bind", "source": str(task), "target": "/task"}]}, "read-only bind"),
        ({"auto_mounting": True}, "host mounts"),
    ]:
        with pytest.raises(Exception, match=cause):
            async with started(task, **options):
                pass


@asynchronous
async def test_limits(fence):
    task = make_task()
    mounts = [{"type": "bind", "source": str(task), "target": "/task", "read_only": True}]
    async with started(task, {"cpus": 0.5, "memory_mb": 64, "storage_mb": 16}, mounts=mounts) as box:
        quotas = [group / name for group in fence.groups() for name in ("cpu.max", "cpu.cfs_quota_us")]
        assert "50000" in [file.read_text().split()[0] for file in quotas if file.exists()]
        assert await said(box, "dd if=/dev/zero of=/dev/null bs=32M count=1 2>/dev/null") == (0, None)
        assert await said(box, "exec dd if=/dev/zero of=/dev/null bs=128M count=1") == (137, None)
        assert await said(box, "cp /task/instruction.md /; head -c 8000000 /dev/zero >/small") == (0, None)
        with pytest.raises(RuntimeError, match="storage_mb"):
            await box.exec("head -c 32000000 /dev/zero >/large; sleep 999")
