import base64
import subprocess
from concurrent.futures import ThreadPoolExecutor

import sandbox_fusion
from sandbox_fusion import RunCodeRequest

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
    assert run(url, "python", "import sys; print('heapq' in sys.modules)").run_result.stdout == "True\n"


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
        cobol = { source = "a.cob", run.argv = ["no-such-cobol"] }""")
    http = gateway("--languages", "languages.toml")
    assert http("GET /languages").json == ["awk", "large"]
    assert (
        http("POST /run_code", {"language": "awk", "code": "BEGIN { print 7 }"}).json["run_result"]["stdout"] == "7\n"
    )
    for language in ("cobol", "python"):
        assert http("POST /run_code", {"language": language, "code": ""}).refusal == (400, "invalid_request")
    for escape in ({"files": {"../x": ""}}, {"fetch_files": ["/etc/passwd"]}):
        assert http("POST /run_code", {"language": "awk", "code": ""} | escape).refusal == (400, "invalid_request")
