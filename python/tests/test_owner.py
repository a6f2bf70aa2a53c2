"""What becomes of jobs when the Python process that owns them is killed, interrupted or forked."""

import signal
import subprocess

import pytest

from support import STUBBORN_TREE, eventually

OWNER = """
import asyncio, ctypes, os, sys, entomb

async def main():
    async with {supervisor} as supervisor:
        await supervisor.launch({tree}, limits=entomb.Limits(grace={grace!r}))
        if {fork} == 0:
            os.read(0, 1)
            os._exit(0)
        print("forked")
        await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("supervisor", "fork", "grace"),
    [
        ("entomb.Supervisor()", "os.fork()", "1h"),
        ("entomb.Supervisor()", "ctypes.PyDLL(None).fork()", "1h"),  # Runs none of Python's hooks.
        ("entomb.Supervisor.connect('sock')", "os.fork()", "0s"),
    ],
)
def test_jobs_die_with_a_killed_owner_though_its_fork_lives(fence, python, serve, supervisor, fork, grace):
    server = serve()
    owner = python("-c", OWNER.format(supervisor=supervisor, tree=STUBBORN_TREE, grace=grace, fork=fork))
    assert owner.stdout.readline() == "forked\n"
    assert eventually(lambda: len(fence.named("sleep")) == 3)
    owner.kill()
    assert eventually(lambda: not fence.named("sleep") and fence.named("entomb") == [server.process.pid])


def test_a_fork_cannot_use_or_close_its_parents_supervisor(python):
    script = """
import asyncio, os, entomb

async def main():
    async with entomb.Supervisor() as supervisor:
        if os.fork() == 0:
            try:
                supervisor.observe("x").send(None)
            except entomb.SupervisorError as error:
                print(error.code, entomb.run(["printf", "own"]).stdout.text)
            try:
                supervisor.__aexit__().send(None)
            finally:
                os._exit(0)
        os.wait()
        print((await supervisor.run(["printf", "parent"])).stdout.text)

asyncio.run(main())
"""
    assert python("-c", script).communicate()[0] == "closed own\nparent\n"


@pytest.mark.parametrize("where", ["", "socket='sock'"])
def test_a_fork_leaves_a_blocking_sandbox_to_its_parent(python, serve, where):
    serve()
    script = f"""
import os, signal, sys, entomb

with entomb.open({where}) as box:
    box.write("note", "kept")
    if os.fork() == 0:
        signal.alarm(60)
        for call in (lambda: box.run(["true"]), box.close):
            try:
                call()
            except entomb.SupervisorError as error:
                print("forked" in error.message)
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]), box.run(["cat", "note"]).stdout.text)
print(box.result.ok)
"""
    assert python("-c", script, stderr=subprocess.STDOUT).communicate()[0] == "True\nTrue\n7 kept\nTrue\n"


@pytest.mark.parametrize("leave", ["sys.exit()", "return"])
def test_a_fork_leaves_an_event_loop_and_its_sandbox_to_its_parent(python, leave):
    script = f"""
import asyncio, os, signal, sys, entomb

async def main():
    signal.alarm(60)
    async with entomb.Supervisor() as supervisor, supervisor.open() as box:
        await asyncio.to_thread(int)  # The child's exit then depends on a thread's waking the loop.
        up = asyncio.Event()
        waiting = ["sh", "-c", "mkfifo pipe; echo; cat pipe"]
        under_way = asyncio.create_task(box.run(waiting, on_output=lambda _: up.set()))
        await up.wait()
        if os.fork() == 0:
            signal.alarm(60)
            {leave}
        print(os.wait()[1])
        await box.run(["sh", "-c", "printf woken >pipe"])
        print((await under_way).stdout.text.strip())
    print(box.result.ok)

asyncio.run(main())
"""
    assert python("-c", script, stderr=subprocess.STDOUT).communicate()[0] == "0\nwoken\nTrue\n"


def test_a_fork_leaves_the_database_to_its_parent(python, url):
    script = f"""
import asyncio, os, signal, sys, entomb.workers

async def main():
    async with entomb.workers.Workers({url!r}) as workers:
        job = await workers.launch(["true"])
        if os.fork() == 0:
            signal.alarm(60)
            try:
                await workers.observe(job)
            except entomb.SupervisorError as error:
                sys.exit(error.code)
        os.wait()
        print((await workers.observe(job)).state)  # The pool would log each connection that it found dead.

asyncio.run(main())
"""
    assert python("-c", script, stderr=subprocess.STDOUT).communicate()[0] == "closed\nqueued\n"


def test_ctrl_c_ends_the_job_before_it_is_raised(fence, python):
    script = f"""
import entomb
try:
    entomb.run({STUBBORN_TREE}, limits=entomb.Limits(grace=0.2))
except KeyboardInterrupt:
    input("interrupted\\n")
"""
    owner = python("-c", script, stderr=subprocess.STDOUT)
    assert eventually(lambda: len(fence.named("sleep")) == 3)
    owner.send_signal(signal.SIGINT)
    assert owner.stdout.readline() == "interrupted\n"
    assert fence.named("sleep") + fence.named("entomb") == []
    assert owner.communicate("\n")[0] == ""


def test_an_owner_that_ignores_sigchld_works(python):
    script = "import entomb, signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); print(entomb.run(['true']).ok)"
    assert python("-c", script).communicate()[0] == "True\n"
