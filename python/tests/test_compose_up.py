"""Services in sandboxes. The expected behaviour is Docker's."""

import asyncio
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from compose_support import busybox_root, write
from entomb import BuildError, Supervisor
from entomb.compose import ComposeError, Composer, Service, load
from entomb.compose._images import name_for
from support import asynchronous, until


@asynccontextmanager
async def composing():
    async with Supervisor() as supervisor:
        await supervisor.pull(busybox_root(), "busybox")
        yield supervisor, Composer(supervisor)


def services(text):
    write({"compose.yaml": text})
    return load("compose.yaml")


async def printed(box, script):
    result = await box.run(["sh", "-c", script])
    assert result.ok, result
    return result.stdout.text.splitlines()


@asynchronous
async def test_services_start_in_order_and_reach_each_other_by_every_name():
    write(
        {
            "web/Dockerfile": """
FROM busybox
ARG WORD
RUN mkdir /www && echo $WORD >/www/word
HEALTHCHECK --interval=50ms --retries=600 CMD wget -qO- localhost/word
ENTRYPOINT ["sh", "-c", "sleep 0.2; exec httpd -f -h $0"]
CMD ["/nowhere"]
""",
            "data/note": "bound\n",
        }
    )
    project = services("""
services:
  main:
    image: busybox
    command: sleep infinity
    user: "5:6"
    working_dir: /made/here
    environment: {GREETING: hi}
    tmpfs: /etc/hidden
    volumes: ["./data:/data:ro", "own:/own"]
    extra_hosts: ["me.test:127.0.0.1"]
    networks: [back, default]
    depends_on: {once: {condition: service_completed_successfully}}
  once:
    image: busybox
    command: wget -qO- web.test/word
    networks: [back]
    depends_on: {web.test: {condition: service_healthy}}
  web.test:
    build: {context: web, args: [WORD=served]}
    command: /www
    hostname: node
    networks: {back: {aliases: [alias]}}
  apart:
    image: busybox
    command: sleep infinity
    network_mode: none
networks: {back: {internal: true}}
volumes: {own: }
""")
    write({"root/etc/hidden/file": ""})
    async with composing() as (_, composer), await composer.up(project) as stack, await composer.up(project) as twin:
        assert list(stack.sandboxes) == ["main", "web.test", "apart"]
        main, web, apart = stack.sandboxes.values()
        await twin.sandboxes["web.test"].write("/www/word", "twin\n")
        fetch = "for name in web.test node alias; do wget -qO- $name/word; done"
        assert await printed(main, fetch) == ["served"] * 3
        assert await printed(twin.sandboxes["main"], fetch) == ["twin"] * 3
        assert await printed(main, "id -u; id -g; pwd; echo $GREETING; cat /data/note; ls -d /own; hostname") == [
            *("5", "6", "/made/here", "hi", "bound", "/own", "main")
        ]
        assert await printed(main, "touch /etc/hidden/new; ls /etc/hidden; grep me.test /etc/hosts") == [
            *("new", "127.0.0.1 me.test")
        ]
        assert (await main.run(["touch", "/etc/hidden/other"], user="9")).ok
        assert await printed(web, "id -u; pwd; hostname; ls /etc/hidden") == ["0", "/", "node", "file"]
        assert not (await apart.run(["wget", "-qO-", "node/word"])).ok


@asynchronous
async def test_a_service_that_does_not_come_up_says_why_and_leaves_nothing(fence):
    cases = {
        r"bad has stopped: its command ended with 3\n\?\[1mwhy": r'command: [sh, -c, "printf \e[1mwhy; exit 3"]',
        "bad has stopped: .*nowhere": "command: nowhere",
        "bad is unhealthy: its check ended with 1\nsick": (
            "command: sleep infinity, healthcheck: {test: echo sick; false, interval: 10ms}"
        ),
        "bad has stopped: .*'sleep'": "command: sleep infinity, environment: [PATH=/none]",
        "bad has no command": "init: true",
    }
    async with composing() as (supervisor, composer):
        for complaint, keys in cases.items():
            project = services(
                f"services: {{good: {{image: busybox, command: sleep 999}}, bad: {{image: busybox, {keys}}}}}"
            )
            with pytest.raises(ComposeError, match=complaint):
                await composer.up(project)
            assert not fence.named("sleep")
        waits = "{image: busybox, command: sleep 999, healthcheck: {test: 'false', interval: 1h}}"
        starting = asyncio.create_task(composer.up(services(f"services: {{a: {waits}, b: {waits}}}")))
        await until(lambda: len(fence.named("sleep")) == 2)
        assert "open" in {job["state"] for job in await supervisor._call("list", {})}
        starting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await starting
        assert not fence.named("sleep")
        assert {job["state"] for job in await supervisor._call("list", {})} <= {"done"}


@asynchronous
async def test_a_sandbox_ends_with_its_command_unless_that_would_be_process_1_or_restarts(fence):
    project = services("""
services:
  plain: {image: busybox, command: sleep infinity}
  init: {image: busybox, command: sleep infinity, init: true}
  again:
    image: busybox
    command: sh -c 'echo >>/runs; [ $$(wc -l </runs) = 3 ] && exec tail -f /dev/null'
    restart: on-failure
    healthcheck: {test: pidof tail, interval: 50ms, retries: 600}
""")
    async with composing() as (supervisor, composer), await composer.up(project) as stack:
        plain, init, again = stack.sandboxes.values()
        for box in (plain, init):
            await box.run(["killall", "sleep"])
        await supervisor.wait(init.id)
        assert (await init.run(["true"])).verdict == "refused"
        assert (await plain.run(["true"])).ok
        assert await printed(again, "wc -l </runs") == ["3"]


@asynchronous
async def test_an_image_is_built_once_and_again_if_it_is_lost_and_replaces_none():
    write({"Dockerfile": "FROM busybox\nRUN cat /proc/sys/kernel/random/uuid >/mark"})
    project = services("""
services:
  a: {build: {no_cache: true}, image: busybox, command: sleep infinity}
  b: {image: busybox, command: sleep infinity}
""")

    async def marks():
        async with await composer.up(project) as stack:
            return {await box.read("/mark") for box in stack.sandboxes.values()}

    async with composing() as (supervisor, composer):
        [base] = await supervisor.list_images()
        first = set.union(*await asyncio.gather(marks(), marks(), marks()))
        [built] = [image for image in await supervisor.list_images() if image["digest"] != base["digest"]]
        await supervisor.remove_image(built["name"])
        await supervisor.prune_images()
        assert (len(first), len(first | await marks())) == (1, 2)
        await composer.remove_built_images()
        assert [image["digest"] for image in await supervisor.list_images()] == [base["digest"]]
        write({"Dockerfile": "FROM busybox\nRUN false"})
        with pytest.raises(BuildError):
            await composer.up(project)


@asynchronous
async def test_an_image_is_never_a_path_of_the_host(folder):
    async with composing() as (_, composer):
        for image in (str(folder / "root"), "./root", f"oci:{folder}/a:1", "docker-archive:/a", "a/../root"):
            with pytest.raises(ComposeError, match="no image's name"):
                await composer.up({"main": Service(image=image, command=("true",))})
        with pytest.raises(ComposeError, match="not in the store"):
            await composer.up({"main": Service(image="root/bin", pull="never", command=("true",))})


@asynchronous
async def test_the_internet_is_not_the_host_and_the_caller_may_set_other_rules():
    async def answer(reader, writer):
        writer.write(b"hi\n")
        writer.close()

    project = services("services: {main: {image: busybox, command: sleep infinity, mem_limit: 32m}}")
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server, composing() as (_, composer):
        port = str(server.sockets[0].getsockname()[1])
        project["allowed"] = replace(project["main"], allow=(f"127.0.0.1:{port}",))
        async with await composer.up(project) as stack:
            main, allowed = stack.sandboxes.values()
            assert (await allowed.run(["nc", "127.0.0.1", port])).stdout.text == "hi\n"
            assert await printed(main, "env | grep -i -e proxy -e java || true") == []
            assert not (await main.run(["nc", "127.0.0.1", port])).ok
            await printed(main, "head -c 64000000 /dev/zero >/tmp/files-are-not-memory")
            assert (await main.run(["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"])).signal == "SIGKILL"


@asynchronous
async def test_a_registrys_image_is_pulled_once_and_replaces_no_stored_one():
    asked = []

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            digest = self.path.partition("/blobs/")[2] or manifest["digest"]
            self.send_response(200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.end_headers()
            self.wfile.write(Path("layout/blobs", *digest.split(":")).read_bytes())

    async with composing() as (supervisor, _):
        [base] = await supervisor.list_images()
        await supervisor.export_image("busybox", "image.tar")
        shutil.unpack_archive("image.tar", "layout")
        [manifest] = json.loads(Path("layout/index.json").read_text())["manifests"]
        with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as registry, ThreadPoolExecutor() as threads:
            threads.submit(registry.serve_forever, 0.01)
            try:
                service = Service(image=f"127.0.0.1:{registry.server_port}/busybox", command=("sleep", "infinity"))
                for is_first in (True, False):
                    async with await Composer(supervisor).up({"main": service}) as stack:
                        assert await printed(stack.sandboxes["main"], "whoami") == ["root"]
                    assert bool(asked) == is_first
                    asked.clear()
            finally:
                registry.shutdown()
        assert (await supervisor.inspect_image("busybox"))["digest"] == base["digest"] != manifest["digest"]


@asynchronous
async def test_a_writable_bind_may_become_a_copy_which_overlapping_binds_share():
    def bound(*volumes):
        service = {"image": "busybox", "command": "sleep infinity", "volumes": volumes}
        return load({"services": {"main": service}}, copy_binds=True)

    write({"data/word": "folder\n", "note": "file\n", "root/app/hidden": ""})
    Path("data/link").symlink_to("/etc/hostname")
    project = bound("./note:/app/note", "./data:/app", "./data/word:/word:ro", "./root:/b", "./root/app:/c")
    async with composing() as (_, composer), await composer.up(project) as stack:
        assert await printed(stack.sandboxes["main"], "touch /c/new; ls /b/app") == ["hidden", "new"]
        script = "cd /app; echo changed | tee -a word >>note; echo *; cat * /word"
        assert await printed(stack.sandboxes["main"], script) == [
            *("link note word", "main", "file", "changed", "folder", "changed", "folder", "changed")
        ]
    assert Path("data/word").read_text() + Path("note").read_text() == "folder\nfile\n"


@asynchronous
async def test_services_share_volumes_and_binds_within_their_stack_alone():
    dockerfile = "FROM busybox\nRUN mkdir -m 750 /app && echo given >/app/clue && chown -R 5:6 /app"
    write({"Dockerfile": dockerfile, "secret": "secret\n", "note": "note\n"})
    write(
        {
            "compose.yaml": """
services:
  main:
    build: .
    command: sleep infinity
    volumes: ["data:/app", "logs:/app/logs:ro", "./note:/note:ro"]
    depends_on: {once: {condition: service_completed_successfully}}
  once:
    image: busybox
    command: sh -c 'cat /app/secret >>/note; echo logged >>/logs/log'
    network_mode: none
    volumes: ["data:/app", "logs:/logs", "./secret:/app/secret", "./note:/note"]
volumes: {data: , logs: }
"""
        }
    )
    project = load("compose.yaml", copy_binds=True)
    script = "cd /app; stat -c '%a %u:%g' . clue; cat clue secret logs/log /note; touch logs/x /note 2>&1 | wc -l"
    async with composing() as (_, composer), await composer.up(project) as one, await composer.up(project) as other:
        for stack in (one, other):
            assert await printed(stack.sandboxes["main"], script) == [
                *("750 5:6", "644 5:6", "given", "logged", "note", "secret", "2")
            ]
    assert Path("note").read_text() == "note\n"


@asynchronous
async def test_another_run_may_remove_a_built_image_at_any_moment(monkeypatch):
    write({"Dockerfile": "FROM busybox\nRUN touch /built"})
    project = services("services: {main: {build: ., command: sleep infinity}}")
    removals = ["inspect_image", "open", "inspect_image", "open"]

    def after_a_removal(method):
        call = getattr(supervisor, method)

        async def wrapped(*arguments, **keywords):
            if removals[:1] == [method]:
                removals.pop(0)
                await supervisor.remove_image(name_for(project["main"]))
                await supervisor.prune_images()
            return await call(*arguments, **keywords)

        return wrapped

    async with composing() as (supervisor, composer):
        for method in set(removals):
            monkeypatch.setattr(supervisor, method, after_a_removal(method))
        async with await composer.up(project) as stack:
            assert (await printed(stack.sandboxes["main"], "ls /built"), removals) == (["/built"], [])


@asynchronous
async def test_a_volume_beneath_another_mount_is_its_own_and_starts_as_the_image_has_it():
    dockerfile = (
        "FROM busybox\nRUN mkdir -p /app/kept /app/data; echo a >/app/kept/a; echo b >/app/data/b\nVOLUME /app/data"
    )
    write({"Dockerfile": dockerfile, "src/kept/host": "", "src/data/host": "", "src/solution/secret": ""})
    project = services("""
services:
  a:
    build: .
    command: sleep infinity
    volumes: ["./src:/app:ro", /app/kept, /app/solution, "both:/both", "own:/both/own"]
  b: {image: busybox, command: sleep infinity, volumes: ["both:/both"]}
""")
    async with composing() as (_, composer), await composer.up(project) as stack:
        script = "touch /both/own/flag /both/seen /app/kept/new; find /app -type f | sort"
        assert await printed(stack.sandboxes["a"], script) == ["/app/data/b", "/app/kept/a", "/app/kept/new"]
        assert await printed(stack.sandboxes["b"], "find /both -type f") == ["/both/seen"]


@asynchronous
async def test_a_copied_bind_has_the_hosts_modes_and_times_and_is_made_if_it_is_missing():
    write({"out/sub/file": "", "out/.git/HEAD": "", "single": ""})
    for path, mode in {"out/sub/file": 0o666, "out/sub": 0o711, "out": 0o777, "single": 0o640}.items():
        os.chmod(path, mode)
        os.utime(path, (1000, 1000))
    volumes = "[./out:/out, ./single:/single, ./missing:/made]"
    write({"compose.yaml": f"services: {{a: {{image: busybox, command: sleep infinity, volumes: {volumes}}}}}"})
    async with composing() as (_, composer), await composer.up(load("compose.yaml", copy_binds=True)) as stack:
        script = "touch /made/file && ls /out/.git && stat -c '%a %Y' /out /out/sub /out/sub/file /single"
        assert await printed(stack.sandboxes["a"], script) == ["HEAD", "777 1000", "711 1000", "666 1000", "640 1000"]
    assert not Path("missing").exists()


@asynchronous
async def test_output_that_comes_just_after_a_commands_exit_is_kept():
    project = services("services: {a: {image: busybox, command: sleep infinity}}")
    async with composing() as (_, composer), await composer.up(project) as stack:
        script = "(sh -c 'while [ -d /proc/$0 ]; do :; done; echo late' $$ &) ; echo early"
        assert await printed(stack.sandboxes["a"], script) == ["early", "late"]
