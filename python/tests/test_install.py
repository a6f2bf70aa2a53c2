"""Each way to install, into an empty virtualenv. ./dev sets the environment that lets the builds use its ccache."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from support import ROOT, make_repository

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
FROM_HERE = ["--no-build-isolation", "--no-index"]


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def not_source(folder, names):
    built = ["build"] if Path(folder) == ROOT else []
    return shutil.ignore_patterns(".*", "__pycache__", *built)(folder, names)


@pytest.fixture(scope="module")
def source():
    with tempfile.TemporaryDirectory(prefix="entomb-source-") as name:
        shutil.copytree(ROOT, name, ignore=not_source, dirs_exist_ok=True)
        yield make_repository(Path(name), {})


@pytest.fixture(autouse=True)
def _shared_cache(monkeypatch):
    monkeypatch.setenv("CCACHE_BASEDIR", tempfile.gettempdir())
    monkeypatch.setenv("CCACHE_READONLY", "1")  # Its files are not root's.
    monkeypatch.setenv("CCACHE_NOSTATS", "1")
    monkeypatch.setenv("CCACHE_TEMPDIR", os.getcwd())


def from_folder(source):
    return source


def from_wheel(source):
    output(*PIP, "wheel", *FROM_HERE, source)
    [wheel] = Path().glob("entomb_sandbox-*-py3-none-linux_*.whl")
    return wheel


def from_git(source):
    return f"git+file://{source}"


@pytest.mark.parametrize("way", [from_folder, from_wheel, from_git])
def test_installing_gives_the_program_and_a_typed_module(folder, source, way):
    venv.create("venv", symlinks=True)
    output(*PIP, "install", *FROM_HERE, "--ignore-installed", "--prefix", folder / "venv", way(source))
    program, python = folder / "venv/bin/entomb", folder / "venv/bin/python"
    assert output(program, "run", "--", "echo", "hi") == "hi\n"
    assert output(program, "--version") == f"entomb {importlib.metadata.version('entomb-sandbox')}\n"
    assert "DYN" in output("readelf", "--file-header", program)
    assert "INTERP" not in output("readelf", "--program-headers", program)

    Path("user.py").write_text("import entomb\ncode: int | None = entomb.run(['false']).exit_code\nprint(code)\n")
    assert output(python, "user.py", env={}) == "1\n"
    installed = "import importlib.metadata as m; print(*(d.name for d in m.distributions()))"
    assert output(python, "-c", installed) == "entomb-sandbox\n"
    assert list(folder.glob("venv/lib/*/site-packages/entomb/py.typed"))


def test_a_failed_build_names_the_packages_that_it_needs(source):
    broken = ["-Cbuild-dir=", "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_Boost=ON"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SKBUILD")}
    built = subprocess.run(
        [*PIP, "wheel", *FROM_HERE, *broken, source], capture_output=True, text=True, env=environment
    )
    needed = output("bash", "-c", 'source tools/packages.sh && echo "${build_packages[@]}"', cwd=source)
    assert built.returncode == 1
    assert set(needed.split()) <= set(built.stderr.partition("sudo apt-get install")[2].split())
