"""Does an agent's work on a checkout, in one open sandbox, and takes the diff.

    python agent.py REPOSITORY WHEEL FILE OLD NEW

It installs WHEEL into a virtualenv, replaces OLD with NEW in FILE, and runs the repository's unittest suite before and
after. The changes end up in results/changes.patch.
"""

import argparse
import asyncio
from pathlib import Path

import entomb
from entomb import Limits, Sandbox

PYTHON = "/home/job/venv/bin/python"  # Outside the checkout, so that it is no part of the diff.


async def step(box: Sandbox, name: str, argv: list[str], limits: Limits | None = None) -> entomb.Result:
    result = await box.run(argv, limits=limits)
    print(f"{name}: {result.verdict}" + ("" if result.exit_code is None else f" {result.exit_code}"))
    return result


async def work(box: Sandbox, options: argparse.Namespace) -> None:
    await step(box, "make a virtualenv", ["python3", "-m", "venv", "/home/job/venv"])
    await box.put(options.wheel, "/tmp/")
    await step(box, "install the wheel", [PYTHON, "-m", "pip", "install", "--no-index", f"/tmp/{options.wheel.name}"])

    await step(box, "test", [PYTHON, "-m", "unittest"])
    text = (await box.read(options.file)).decode()
    await box.write(options.file, text.replace(options.old, options.new))
    await step(box, "test again", [PYTHON, "-m", "unittest"])

    server = await box.launch([PYTHON, "-m", "http.server", "8000"])
    fetch = [
        "curl",
        "-fsS",
        "--retry",
        "30",
        "--retry-connrefused",
        "--retry-delay",
        "1",
        f"localhost:8000/{options.file}",
    ]
    await step(box, "fetch from the server", fetch)

    # Each of these ends only its own command.
    await step(box, "hang", ["sleep", "1000"], Limits(wall="500ms"))
    await step(box, "run out of memory", ["tail", "/dev/zero"])
    page = await step(box, "fetch again", fetch)
    print(f"the server has the edit: {options.new in page.stdout.text}")
    await box.cancel(server)


async def main(options: argparse.Namespace) -> None:
    async with entomb.Supervisor() as supervisor:
        limits = Limits(memory="512MiB", idle="5m")
        environment = {"PYTHONDONTWRITEBYTECODE": "1"}
        async with supervisor.open(repo=options.repository, diff=True, env=environment, limits=limits) as box:
            await work(box, options)
        assert box.result
        print("the diff:", *await supervisor.adopt(box.result, "results", overwrite=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, kind in (("repository", Path), ("wheel", Path), ("file", str), ("old", str), ("new", str)):
        parser.add_argument(name, type=kind)
    asyncio.run(main(parser.parse_args()))
