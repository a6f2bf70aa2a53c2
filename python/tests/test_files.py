import os
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import entomb
from entomb import EntombError, Input, Supervisor
from support import PROGRAM, asynchronous, sh, until

MAKE_FILES = r"mkdir out; seq 400000 >out/big; cp /bin/true out/t; : >$'out/\xff\n'; ln -s /etc out/l; echo h >~/h"


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): (path.read_bytes(), path.lstat().st_mode) for path in files}


async def collect(supervisor):
    return await supervisor.run(sh("mkdir out; echo a >out/a; echo b >out/b"), collect=["out"])


async def complaint(adoption):
    with pytest.raises(EntombError) as error:
        await adoption
    return f"{error.value.code}: {error.value}"


def test_adopting_writes_what_the_program_writes():
    result = entomb.run(sh(MAKE_FILES), collect=["out", "~/h"], adopt_to="python", state="state")
    subprocess.run([PROGRAM, "adopt", result.id, "--state", "state", "--to", "program"], check=True)
    assert tree("python") == tree("program")
    assert set(tree("python")) == {"out/big", "out/t", "out/\udcff\n", "_home/h"}
    assert {artifact.state for artifact in result.artifacts} == {"adopted"}


def test_the_one_liner_overwrites_only_if_asked():
    Path("a").write_text("mine")
    with pytest.raises(EntombError, match=r"(?s)overwrite=True.*job \w{20} are still in quarantine"):
        entomb.run(["touch", "a"], collect=["a"], adopt_to=".")
    entomb.run(["touch", "a"], collect=["a"], adopt_to=".", overwrite=True)
    assert Path("a").read_text() == ""


@asynchronous
async def test_a_later_supervisor_reads_passes_on_and_discards_the_files():
    built = entomb.run(sh(MAKE_FILES), collect=["out"], principal="ci")
    big = built.artifact("out/big")
    async with Supervisor() as supervisor:
        assert await supervisor.read(big) == b"".join(b"%d\n" % n for n in range(1, 400001))
        inputs = [built.artifact("out/t"), Input("copy", artifact=big)]
        used = await supervisor.run(sh("./t && cmp - copy"), inputs=inputs, stdin=big, principal="ci")
        assert used.ok
        assert await supervisor.adopt(used, "nothing") == []
        assert (await complaint(supervisor.read(replace(big, principal="other")))).startswith("not_found")
        await supervisor.discard(built)
        assert "discarded" in await complaint(supervisor.adopt(built, "to"))


@asynchronous
async def test_adopting_follows_no_link_and_replaces_nothing_unasked(folder):
    (folder / "outside").mkdir()
    (folder / "outside/b").write_text("mine")
    (folder / "to").mkdir()
    out = folder / "to/out"
    async with Supervisor() as supervisor:
        result = await collect(supervisor)
        out.symlink_to("../outside")
        assert "a link or a file" in await complaint(supervisor.adopt(result, "to", overwrite=True))
        out.unlink()
        (out / "b").mkdir(parents=True)
        assert "a folder is in the way" in await complaint(supervisor.adopt(result, "to", overwrite=True))
        (out / "b").rmdir()
        for name in ("b", ".entomb-partial"):
            (out / name).symlink_to("../../outside/b")
        assert "another file is in the way" in await complaint(supervisor.adopt(result, "to"))
        assert not (out / "a").exists()
        assert await supervisor.adopt(result, "to", overwrite=True) == [Path("to/out/a"), Path("to/out/b")]
        assert len(await supervisor.adopt(result, "to")) == 2
    assert {name: data for name, (data, _) in tree("to").items()} == {"out/a": b"a\n", "out/b": b"b\n"}
    assert [data for data, _ in tree("outside").values()] == [b"mine"]


@asynchronous
async def test_no_name_leads_out_of_the_folder(folder):
    async with Supervisor() as supervisor:
        result = await collect(supervisor)

        def named(name):
            return replace(result, artifacts=(replace(result.artifacts[0], raw_path=name),))

        for name in (b"../a", b"x/../../a", b"", b".", b"a\0b", b".entomb-partial"):
            assert "its name is not allowed" in await complaint(supervisor.adopt(named(name), "to"))
        assert await supervisor.adopt(named(os.fsencode(folder / "a")), "to") == [Path(f"to/_root/{folder}/a")]
    assert not (folder / "a").exists()


@asynchronous
async def test_damaged_bytes_are_not_handed_over(folder):
    async with Supervisor(state="state") as supervisor:
        result = await supervisor.run(sh("mkdir out; seq 1000 >out/a; echo b >out/b"), collect=["out"])
        first = result.artifacts[0]
        (folder / "state/quarantine/sha256" / first.digest.removeprefix("sha256:")).write_text("x" * first.size)
        assert (await complaint(supervisor.read(first))).startswith("digest_mismatch")
        assert (await complaint(supervisor.adopt(result, "to"))).startswith("digest_mismatch")
    assert tree("to") == {}


@asynchronous
async def test_a_server_records_adoption_and_checks_authority_again(folder, serve):
    policy = "[principals.bot]\nuid = 0\nacts_for = ['team']\n[principals.team]\nargv = true\n"
    server = serve(policy=policy)
    async with Supervisor.connect(server.socket) as supervisor:
        job = await supervisor.launch(["touch", "a"], collect=["a"], principal="team")
        result = await supervisor.wait(job)
        await supervisor.adopt(job, "to")
        assert (await supervisor.wait(job)).artifacts[0].state == "adopted"
        (folder / "policy.toml").write_text(policy.replace("['team']", "[]"))
        server.process.send_signal(signal.SIGHUP)
        await until(lambda: server.logged("reloaded"))
        assert (await complaint(supervisor.adopt(result, "later"))).startswith("denied")
    assert tree("later") == {}
