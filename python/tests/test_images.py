import shutil
from pathlib import Path

import pytest

import entomb
from entomb import Cache, Request, Result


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
