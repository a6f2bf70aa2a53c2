import base64
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import sandbox_fusion
from sandbox_fusion import RunCodeRequest

from entomb.http._languages import DEFAULT_LANGUAGES
from support import PROGRAM, eventually

DOUBLERS = {
    "python": "print(2 * int(input()))",
    "cpp": '#include <cstdio>\nint main() { int n; scanf("%d", &n); printf("%d\\n", 2 * n); }',
    "go": 'package main\nimport "fmt"\nfunc main() { var n int; fmt.Scan(&n); fmt.Println(2 * n) }',
    "rust": "fn main() { let l = std::io::stdin().lines().next().unwrap().unwrap();\n"
    'println!("{}", 2 * l.parse::<i32>().unwrap()); }',
    "java": "public class Main { public static void main(String[] a) {\n"
    "System.out.println(2 * new java.util.Scanner(System.in).nextInt()); } }",
    "nodejs": "console.log(2 * require('fs').readFileSync(0, 'utf8'))",
    "bash": "read n; echo $((2 * n))",
}
C_DOUBLER = '#include <stdio.h>\nint main() { int n; scanf("%d", &n); printf("%d\\n", 2 * n); }'


def run(url, language, code, **more):
    return sandbox_fusion.run_code(RunCodeRequest(language=language, code=code, **more), endpoint=url, max_attempts=1)


def encoded(files):
    return {
        path: base64.encodebytes(data.encode() if isinstance(data, str) else data).decode()
        for path, data in files.items()
    }


def printed(http, language, code, **more):
    answer = http("POST /run_code", {"language": language, "code": code, "compile_timeout": 120} | more).json
    assert answer.get("status") == "Success", answer
    return answer["run_result"]["stdout"]


def test_each_default_language_runs(gateway):
    http = gateway()
    assert set(http("GET /languages").json) == {*DOUBLERS, "c"}
    for language, code in DOUBLERS.items():
        answer = run(http.url, language, code, stdin="21\n", compile_timeout=120)
        assert (answer.status, answer.run_result and answer.run_result.stdout) == ("Success", "42\n"), answer


def test_failures_and_files_are_as_sandbox_fusion_gives_them(gateway):
    url = gateway().url
    failed = run(url, "python", "import sys; sys.exit('no')")
    assert (failed.status, failed.run_result.return_code, failed.run_result.stderr) == ("Failed", 1, "no\n")
    slow = run(url, "python", "while True: pass", run_timeout=0.2)
    assert (slow.status, slow.run_result.status) == ("Failed", "TimeLimitExceeded")
    broken = run(url, "cpp", "int main() {")
    assert (broken.status, broken.run_result, broken.compile_result.return_code) == ("Failed", None, 1)
    files = {"in/a": base64.b64encode(b"\xff").decode()}
    copied = run(url, "bash", "cp in/a 'b[1]'; touch b1", files=files, fetch_files=["./b[1]", "missing"])
    assert copied.files == {"./b[1]": files["in/a"]}


def test_programs_that_sleep_or_loop_hold_up_none_of_128_callers(gateway, fence):
    http = gateway()
    stuck = [
        {"language": "bash", "code": code, "run_timeout": 600} for code in ("exec sleep 999", "exec yes >/dev/null")
    ]
    double = {"language": "python", "code": DOUBLERS["python"]}
    with ExitStack() as stack:
        waiting = [stack.enter_context(closing(http.send("POST /run_code", stuck[n < 3]))) for n in range(12)]
        assert eventually(lambda: len(fence.named("sleep") + fence.named("yes")) == 12)
        calls = [
            stack.enter_context(closing(http.send("POST /run_code", double | {"stdin": str(n)}))) for n in range(116)
        ]
        assert [int(json.load(call.getresponse())["run_result"]["stdout"]) for call in calls] == list(range(0, 232, 2))
        for process in fence.named("sleep") + fence.named("yes"):
            os.kill(process, signal.SIGKILL)
        assert [json.load(call.getresponse())["run_result"]["return_code"] for call in waiting] == [-9] * 12


def test_time_in_a_servers_queue_does_not_count(gateway, serve, fence):
    http = gateway("--socket", serve("-j", "1").socket)
    slow = {"language": "bash", "code": "exec sleep 999", "run_timeout": 3}
    with closing(http.send("POST /run_code", slow)) as first:
        assert eventually(lambda: fence.named("sleep"))
        assert printed(http, "bash", "echo hi", run_timeout=2) == "hi\n"
        assert json.load(first.getresponse())["run_result"]["status"] == "TimeLimitExceeded"


def test_the_stack_may_take_all_of_the_memory_limit(gateway):
    http = gateway()
    in_c = """#include <stdio.h>
        int deep(int n) { volatile char frame[64] = {1}; return n ? deep(n - 1) + frame[0] : 0; }
        int main() { printf("%d", deep(1000000)); }"""
    assert printed(http, "c", in_c, memory_limit_MB=1024) == "1000000"
    assert http("POST /run_code", {"language": "c", "code": in_c}).json["run_result"]["return_code"] == -signal.SIGSEGV
    # The cache makes each call go through C.
    in_python = """import functools, sys, threading
sys.setrecursionlimit(10**7)
deep = functools.cache(lambda n: n and deep(n - 1) + 1)
print(deep(10**6), '/dump' in open('/proc/self/maps').read())
threading.Thread(target=lambda: print(deep(10**6 + 50_000))).start()
"""
    roomy = {"memory_limit_MB": 1024, "run_timeout": 120}
    assert printed(http, "python", in_python, **roomy) == "1000000 True\n1050000\n"
    # Many programs also raise the limit themselves.
    raising = "import resource; resource.setrlimit(resource.RLIMIT_STACK, (-1, -1))"
    assert printed(http, "python", in_python + raising, **roomy) == "1000000 False\n1050000\n"
    assert printed(http, "python", "import helper", files=encoded({"helper.py": raising}), **roomy) == ""


def test_a_policys_ceilings_hold(gateway, serve):
    policy = 'principals.gateway = { uid = 0, argv = true, max = { wall = "1s", stack = "64MiB" } }'
    server = serve(policy=policy)
    http = gateway("--socket", server.socket)
    assert http("POST /run_code", {"language": "bash", "code": "sleep 999"}).refusal == (403, "denied")
    soft_stack = "awk '/stack/ { print $4 / 1024 }' /proc/self/limits"
    for _ in range(3):
        assert printed(http, "bash", soft_stack, memory_limit_MB=64) == "65536\n"
        assert printed(http, "bash", soft_stack, memory_limit_MB=128) == "65536\n"
    assert [event["event"] for event in server.audit()].count("denied") == 1
    assert printed(http, "bash", "ulimit -Hs", memory_limit_MB=128) == "65536\n"


def test_files_may_have_any_name_that_a_program_can_write(gateway):
    http = gateway()
    files = {"main.py": "x = 'a' * 99", "/tmp/d/x": "tmp", "./same": "1", "same": "2", "IGNORE_THIS_FILE": ""}
    code = "import main, os; print(len(main.x), open('/tmp/d/x').read(), open('same').read(), sorted(os.listdir()))"
    assert printed(http, "python", code, files=encoded(files)).startswith("99 tmp 2 ['__pycache__', 'code_main.py', ")
    files = encoded({"main.c": "#define A 1", "/tmp/b.h": "#define B 2", "main": "data"})
    code = '#include <stdlib.h>\n#include "main.c"\n#include "/tmp/b.h"\n'
    code += 'int main() { return A + B - 3 + system("cat main"); }'
    assert printed(http, "c", code, files=files) == "data"

    names = ["/tmp/it's $x", "/workspace/w", "w", "/tmp/missing"]
    code = 'cat >"/tmp/it\'s \\$x"; echo w >w; '
    for ending, status, exit_code in (("exit 3", "Finished", 3), ("sleep 999", "TimeLimitExceeded", None)):
        answer = run(http.url, "bash", code + ending, stdin="in", fetch_files=names, run_timeout=2)
        assert (answer.run_result.status, answer.run_result.return_code) == (status, exit_code)
        assert answer.files == {names[0]: "aW4=", names[1]: "dwo=", names[2]: "dwo="}


def test_java_finds_packages_and_jars(gateway, folder):
    (folder / "Packed.java").write_text("public class Packed { public static int two = 2; }")
    subprocess.run("javac Packed.java && jar cf p.jar Packed.class", shell=True, check=True)
    helper = "package util; public class Helper { public static int one = 1; }"
    files = encoded({"util/Helper.java": helper, "lib/p.jar": Path("p.jar").read_bytes(), "Main.java": "replaced"})
    code = "class Main { public static void main(String[] a) { System.out.print(util.Helper.one + Packed.two); } }"
    assert printed(gateway(), "java", code, files=files) == "3"


def test_what_sandbox_fusions_compilers_accept_is_built(gateway):
    http = gateway()
    code = """#include <cstdio>
        #include <openssl/md5.h>
        int main() { unsigned char concept[16]; MD5((unsigned char*)"a", 1, concept); printf("%02x", concept[0]); }"""
    assert printed(http, "cpp", code) == "0c"
    assert printed(http, "rust", 'fn main() { let async = 1; print!("{}", async); }') == "1"
    assert http("GET /v1/ping").json == "pong"
    assert printed(http, "bash", "echo hi", a_later_field=1) == "hi\n"


def test_gos_library_is_built_once_and_no_caller_can_poison_it(gateway, folder):
    # With -trimpath even a Go before 1.20 builds its library from source. With -v it names what it compiles.
    languages = DEFAULT_LANGUAGES.read_text().replace("{ GOCACHE", '{ GOFLAGS = "-trimpath -v", GOCACHE')
    (folder / "languages.toml").write_text(languages)
    http = gateway("--languages", "languages.toml")
    code = 'package main\nimport (\n\t"fmt"\n\tl "container/list"\n)\nfunc main() { fmt.Print(l.New().Len() + N) }'

    def build(number, **more):
        answer = http("POST /run_code", {"language": "go", "code": f"{code}\nconst N = {number}"} | more).json
        assert answer["run_result"]["stdout"] == str(number), answer
        return answer["compile_result"]["stderr"].split()

    assert build(1) == ["command-line-arguments"]
    jobs = [json.loads(line) for line in subprocess.check_output([PROGRAM, "artifacts", "--json"]).splitlines()]
    cached = {file["path"]: "poison" for job in jobs for file in job["artifacts"] if ".go-cache/" in file["path"]}
    assert len(cached) > 50
    assert build(2, files=encoded(cached)) == build(3) == ["command-line-arguments"]

    for job in jobs:
        subprocess.run([PROGRAM, "discard", "--as", "guest", job["job"]], check=True, capture_output=True)
    assert build(4) == ["command-line-arguments"]


def test_a_source_is_compiled_once_for_each_principal(gateway, serve, folder):
    tokens = {"ann": "a" * 16, "bob": "b" * 16}
    (folder / "tokens.toml").write_text("".join(f'{name} = "{token}"\n' for name, token in tokens.items()))
    server = serve()
    http = gateway("--socket", server.socket, "--tokens", "tokens.toml")

    def double(number, name):
        asked = {"language": "c", "code": C_DOUBLER, "stdin": str(number)}
        return int(http("POST /run_code", asked, tokens[name]).json["run_result"]["stdout"])

    def jobs(command):
        listed = subprocess.check_output([PROGRAM, "ps", "--socket", server.socket, "--all"], text=True)
        return [line.split()[0] for line in listed.splitlines() if command in line]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(double, range(16), [*tokens] * 8)) == list(range(0, 32, 2))
    assert len(jobs("cc -O2")) == 2

    # A program that has left the quarantine is built again.
    for build in jobs("cc -O2"):
        subprocess.run([PROGRAM, "discard", "--socket", server.socket, "--as", "ann", build], capture_output=True)
    assert double(4, "ann") == 8
    assert len(jobs("cc -O2")) == 3

    # Python starts warm. The client can send a token only in its URL.
    url = http.url.replace("://", f"://:{tokens['bob']}@")
    assert run(url, "python", "print('/dump' in open('/proc/self/maps').read())").run_result.stdout == "True\n"


def test_a_caller_that_hangs_up_leaves_no_fetched_file(gateway, fence):
    http = gateway()
    asked = {"language": "bash", "code": "echo x >f; sleep 999", "fetch_files": ["f"], "run_timeout": 600}
    connection = http.send("POST /run_code", asked)
    assert eventually(lambda: fence.named("sleep"))
    connection.close()
    assert eventually(lambda: b"discarded" in subprocess.check_output([PROGRAM, "artifacts"]))


def test_python_is_listed_only_for_those_who_may_start_it_warm(gateway, serve, folder):
    tokens = {"ann": "a" * 16, "bob": "b" * 16}
    (folder / "tokens.toml").write_text("".join(f'{name} = "{token}"\n' for name, token in tokens.items()))
    server = serve(
        policy="""
        principals.gateway = { uid = 0, acts_for = ["ann", "bob"] }
        principals.ann = { argv = true, warm = ["*"] }
        principals.bob = { argv = true }"""
    )
    http = gateway("--socket", server.socket, "--tokens", "tokens.toml")
    listed = {name: set(http("GET /languages", None, token).json) for name, token in tokens.items()}
    assert listed["ann"] - listed["bob"] == {"python"}


def test_languages_are_data(gateway, folder):
    (folder / "languages.toml").write_text("""
        awk = { source = "a.awk", run.argv = ["awk", "-f", "a.awk"] }
        denied = { source = "a", run = { argv = ["true"], limits.memory = "3GiB" } }
        large = { source = "a", run = { argv = ["true"], limits.memory = "3GiB" }, unrestricted = true }
        flags = { source = "a", build.argv = ["ls", "a"], optional_flags = ["--bad", "-Q"], run.argv = ["true"] }
        cobol = { source = "a.cob", run.argv = ["no-such-cobol"] }""")
    http = gateway("--languages", "languages.toml")
    assert http("GET /languages").json == ["awk", "large", "flags"]
    assert http("POST /run_code", {"language": "flags", "code": ""}).json["compile_result"]["stdout"] == '"a"\n'
    assert (
        http("POST /run_code", {"language": "awk", "code": "BEGIN { print 7 }"}).json["run_result"]["stdout"] == "7\n"
    )
    for language in ("cobol", "python"):
        assert http("POST /run_code", {"language": language, "code": ""}).refusal == (400, "invalid_request")
    for escape in ({"files": {"../x": ""}}, {"fetch_files": ["/etc/passwd"]}):
        assert http("POST /run_code", {"language": "awk", "code": ""} | escape).refusal == (400, "invalid_request")


def test_a_languages_own_wall_and_names_give_no_wrong_result(gateway, folder):
    (folder / "languages.toml").write_text("""
        brief = { source = "a", run = { argv = ["sh", "a"], limits.wall = "1ms" } }
        [java]
        source = "Main.java"
        build = { argv = ["javac", "Main.java"], collect = ["*.class"] }
        run.argv = ["java", "Main"]""")
    http = gateway("--languages", "languages.toml")
    assert printed(http, "brief", "sleep 0.1; echo done") == "done\n"
    clashing = {"language": "java", "code": "public class Main {}", "files": {"Main.java": ""}}
    assert http("POST /run_code", clashing).refusal == (400, "invalid_request")


def test_preparing_a_language_outlasts_an_impatient_caller(gateway, folder, fence):
    (folder / "languages.toml").write_text("""
        quick = { source = "a", run.argv = ["true"] }
        [slow]
        source = "a"
        prepare = { argv = ["sh", "-c", "sleep 999; echo ready >made"], collect = ["made"] }
        build = { argv = ["cp", "made", "built"], collect = ["built"] }
        run.argv = ["cat", "built"]""")
    http = gateway("--languages", "languages.toml")
    with closing(http.send("POST /run_code", {"language": "slow", "code": ""})):
        assert eventually(lambda: fence.named("sleep"))
    printed(http, "quick", "")  # By its end the gateway has seen the hang-up.
    [sleeper] = fence.named("sleep")
    os.kill(sleeper, signal.SIGKILL)
    assert printed(http, "slow", "") == "ready\n"
