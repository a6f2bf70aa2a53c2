import asyncio
import io
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import entomb
from entomb import Cache, Limits, Request, Result
from support import PROGRAM, asynchronous


@pytest.fixture
def busybox(folder):
    (folder / "root/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "root/bin/sh")
    return Path("root")


def test_host_paths_in_an_image_become_absolute(folder):
    written = [Request(image=text).to_json()["image"] for text in ("a:1", "a/", "oci:a:1", "docker://a/b", Path("a"))]
    assert written == ["a:1", f"{folder}/a/", f"oci:{folder}/a:1", "docker://a/b", f"{folder}/a"]


def test_a_sandbox_is_saved_as_it_is_closed(busybox):
    with entomb.open(image=busybox, user="root") as box:
        assert box.run(["sh", "-c", "echo root >/note; echo workspace >note"]).ok
        assert box.close(save="ready").ok
    result = entomb.run(["sh", "-c", "cat /note note"], image="ready")
    assert result.stdout.text == "root\nworkspace\n"
    assert result.image.startswith("sha256:")
    assert Result.from_json(result.to_json()) == result


@pytest.mark.usefixtures("folder")
def test_a_cache_lasts():
    def count(**options):
        return entomb.run(["sh", "-c", "echo >>c/n; wc -l <c/n"], caches=[Cache("n", "c", **options)]).stdout.text

    assert [count(), count(), count(read_only=True)] == ["1\n", "2\n", "2\n"]


@asynchronous
async def test_a_sandbox_is_snapshotted_forked_and_used_as_two_users(busybox):
    async with entomb.Supervisor(state="state") as supervisor:
        base = await supervisor.pull(busybox, "base")
        async with supervisor.open(image="base", user="root", limits=Limits(disk="8MiB")) as box:
            await box.write("/tmp/own", "half", user="5")
            assert (await box.run(["sh", "-c", "chmod 600 /tmp/own; id -u"], user="5")).stdout.text == "5\n"
            with pytest.raises(entomb.EntombError, match="Permission denied"):
                await box.read("/tmp/own", user="6")
            half = await box.snapshot("half")
            async with box.fork() as copy:
                await copy.write("/tmp/own", "whole")
                assert (await box.read("/tmp/own"), await copy.read("/tmp/own")) == (b"half", b"whole")

        assert (await supervisor.inspect_image("half"))["digest"] == half.digest != base.digest
        await supervisor.export_image("half", "half.tar", tag="half:1")
        result = await supervisor.run(["sh", "-c", "cat /tmp/own"], image="docker-archive:half.tar", user="5")
        assert result.stdout.text == "half"
        assert await supervisor.prune_images() == 0


def test_a_blocking_sandbox_outlives_its_origin_and_a_save_that_fails(busybox):
    with entomb.open(image=busybox) as box:
        box.write("note", "kept")
        copy = box.fork()
    with copy:
        with pytest.raises(entomb.EntombError, match="is no name"):
            copy.close(save="no/name")
        assert copy.read("note") == b"kept"


def test_the_gateway_forks_and_snapshots(gateway, busybox):
    subprocess.run([PROGRAM, "image", "pull", busybox.absolute(), "base"], check=True)
    http = gateway()
    box = "/sandboxes/" + http("POST /sandboxes", {"image": "base"}).json["id"]
    assert http(f"PUT {box}/files/note", b"kept").status == 204
    copy = "/sandboxes/" + http(f"POST {box}/forks").json["id"]
    assert http(f"GET {copy}/files/note").body == b"kept"
    assert http(f"POST {box}/snapshots?name=half").status == 201
    assert len(http("GET /images/half").json["layers"]) == 2
    assert http(f"PUT /images/host?source={busybox.absolute()}").refusal == (403, "denied")
    with tarfile.open(fileobj=io.BytesIO(http("GET /images/base/archive").body)) as archive:
        assert "oci-layout" in archive.getnames()


@asynchronous
async def test_a_dockerfile_is_built(busybox, folder):
    (folder / "task").mkdir()
    dockerfile = folder / "task/Dockerfile"
    dockerfile.write_text("FROM base\nARG A\nRUN --mount=type=secret,id=s echo $A; wc -c </run/secrets/s >/size")
    async with entomb.Supervisor(state="state") as supervisor:
        await supervisor.pull(busybox, "base")
        steps, output = [], []
        options = {"build_args": {"A": "hi"}, "secrets": {"s": b"\xff12"}, "on_output": output.append}
        images = await asyncio.gather(
            *(supervisor.build("task", tag=f"task{i}", on_step=steps.append, **options) for i in range(4))
        )
        assert output == [b"hi\n"]
        assert [step.line for step in steps if step.state == "cached"] == [3, 3, 3]
        result = await supervisor.run(["sh", "-c", "cat /size"], image="task3")
        assert (result.stdout.text, result.image) == ("3\n", images[0].digest)

        dockerfile.write_text("FROM base\nRUN echo said; false")
        with pytest.raises(entomb.BuildError, match="line 2") as failure:
            await supervisor.build("task", tag="task")
        assert (failure.value.step.line, failure.value.output) == (2, b"said\n")
        assert failure.value.shell.startswith("entomb run -it --image sha256:")

        dockerfile.write_text("FROM base\nRUN echo begun; sleep 999")
        for _ in range(2):  # The second would wait for the first, if that went on.
            with pytest.raises(ZeroDivisionError):
                await supervisor.build("task", tag="task", on_output=lambda _: 1 / 0)


def test_the_gateway_builds(gateway, busybox):
    subprocess.run([PROGRAM, "image", "pull", f"./{busybox}", "base"], check=True, capture_output=True)
    http = gateway()
    assert http("POST /images/new/build", {"dockerfile": "FROM base\nRUN echo made >/file"}).json["name"] == "new"
    assert http("POST /jobs", {"argv": ["sh", "-c", "cat /file"], "image": "new"}).json["stdout"]["text"] == "made\n"
    assert http("POST /images/new/build", {"dockerfile": "FROM base\nRUN false"}).refusal == (400, "build_failed")
    assert http("POST /images/new/build", {"context": "/usr"}).refusal == (403, "denied")
    assert http("POST /images/new/build", {"context": "/usr", "guest": False}).refusal[1] == "invalid_request"
