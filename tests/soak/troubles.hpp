#pragma once

// What the mixed load runs, and how each must end.
namespace entomb::test {

struct Trouble {
  enum class Way {
    job,      // Under sh.
    python,   // A job under Python.
    command,  // Under sh, in the principal's open sandbox.
    call,     // The script is a method. Unless that is `build`, it is called on the principal's machine.
  };
  Way way;
  const char* script;  // If it has "ok" in it, that is what it prints.
  const char* fields;
  const char* ending;  // With its limits_hit; or the code with which the call is refused; or "answered".
  double weight;
};

// Each principal has this sandbox open too. It serves "ok" to its group, and holds a volume.
constexpr const char* machine_request =
    R"({"image": "base", "user": "root", "limits": {"disk": "64MiB"}, )"
    R"("volumes": [{"name": "v", "to": "/v"}], "network": {"allow": ["none"], "group": "g", "hostname": "machine"}})";
constexpr const char* machine_script =
    "mkdir /www; printf ok | tee /v/f >/www/index.html; chown -R 5 /www; httpd -h /www";

// clang-format off
constexpr Trouble usual_work[] = {
    {Trouble::Way::job, "printf ok", "", "exited 0 []", 40},
    {Trouble::Way::job, "exit 137", "", "exited 137 []", 5},
    {Trouble::Way::job, "kill -9 $$", "", "signaled SIGKILL []", 5},
    {Trouble::Way::job, "read -r line; printf %s ${line}ok", R"("stdin": {"text": "\n"})", "exited 0 []", 5},
    {Trouble::Way::job, "setsid sleep 999 & printf ok", "", "exited 0 []", 3},
    {Trouble::Way::job, ": >f; printf ok", R"("collect": ["f"])", "exited 0 []", 1},
    {Trouble::Way::job, "printf stored", R"("stdout_artifact": "out")", "exited 0 []", 1},
    {Trouble::Way::job, "exec sleep 999", R"("limits": {"wall": "10ms"})", R"(wall_limit ["wall"])", 2},
    {Trouble::Way::job, "[ -t 0 ] && printf ok", R"("terminal": true)", "exited 0 []", 2},
    {Trouble::Way::job, "read -r n; exit $n", R"("partner": {"argv": ["echo", "7"]})", "exited 7 []", 2},
    {Trouble::Way::job, "[ ! -e /mark ] && printf ok", R"("image": "base")", "exited 0 []", 3},
    {Trouble::Way::job, "[ ! -e /mark ] && : >/mark && printf ok", R"("image": "base", "user": "root")", "exited 0 []", 1},
    {Trouble::Way::job, "echo >/cache/f && printf ok", R"("caches": [{"name": "c", "to": "/cache"}])", "exited 0 []", 0.02},
    {Trouble::Way::python, "open('/proc/self/maps').read().index('/dump'); print(end='ok')", R"("warm": {"python": ["colorsys"]})", "exited 0 []", 3},
    {Trouble::Way::job, "mkdir /d && chown 5:6 /d && [ $(stat -c %u:%g /d) = 5:6 ] && printf ok", R"("image": "base", "user": "root")", "exited 0 []", 1},
    {Trouble::Way::job, "[ $(id -u) = 1234 ] && [ ! -w /etc ] && cat /top # ok", R"("image": "layered", "user": "1234:1234")", "exited 0 []", 1},
    {Trouble::Way::job, ": >/mark", R"("image": "layered", "user": "root", "save": "saved")", "exited 0 []", 0.03},
    {Trouble::Way::job, "cat /v/f # ok", R"("limits": {"disk": "64MiB"}, "volumes": [{"name": "v", "to": "/v", "read_only": true}])", "exited 0 []", 0.2},
    {Trouble::Way::job, "wget -qO- -Y off http://machine/ # ok", R"("image": "base", "network": {"group": "g"})", "exited 0 []", 0.5},
    {Trouble::Way::call, "snapshot", R"("name": "half")", "answered", 0.03},
    {Trouble::Way::call, "fork", R"("detach": false)", "answered", 0.03},
    {Trouble::Way::call, "network", R"("allow": ["none"])", "answered", 0.2},
    {Trouble::Way::call, "activity", R"("all": false)", "answered", 0.5},
    {Trouble::Way::call, "build", R"("name": "built", "no_cache": true, "dockerfile": "FROM layered\nRUN cp /top /copy")", "answered", 0.02},
    {Trouble::Way::command, "printf ok", "", "exited 0 []", 120},
    {Trouble::Way::command, "kill -9 $$", "", "signaled SIGKILL []", 5},
    {Trouble::Way::command, "sleep 0.02 & printf ok", "", "exited 0 []", 2},
    {Trouble::Way::command, "setsid sleep 999 & exec sleep 999", R"("limits": {"wall": "10ms"})", R"(wall_limit ["wall"])", 2},
};

constexpr Trouble hostile_work[] = {
    {Trouble::Way::job, "trap '' TERM; exec sleep 999", R"("limits": {"wall": "20ms", "grace": "10ms"})", R"(wall_limit ["wall"])", 3},
    {Trouble::Way::job, "while :; do :; done", R"("limits": {"cpu": "10ms"})", R"(cpu_limit ["cpu"])", 3},
    {Trouble::Way::job, "exec tail /dev/zero", R"("limits": {"memory": "8MiB"})", R"(memory_limit ["memory"])", 5},
    {Trouble::Way::job, "exec yes", R"("limits": {"output": "16KiB", "on_output_limit": "kill"})", R"(output_limit ["output"])", 5},
    {Trouble::Way::job, "exec yes", R"("stdout_artifact": "out", "limits": {"artifacts": "64KiB"})", R"(output_limit ["artifacts"])", 1},
    {Trouble::Way::job, "exec head -c 4M /dev/zero", R"("limits": {"output": "1KiB"})", R"(exited 0 ["output"])", 3},
    {Trouble::Way::job, "exec cat /dev/zero >f", R"("limits": {"workspace": "1MiB"})", R"(exited 1 ["workspace"])", 5},
    {Trouble::Way::job, "exec cat /dev/zero >/mark", R"("image": "base", "user": "root", "limits": {"workspace": "1MiB"})", R"(exited 1 ["workspace"])", 1},
    // The shell ends at the first complaint of a fork that failed, and the bomb with it.
    {Trouble::Way::job, "exec bash -c 'b() { b | b & }; read -r < <(b 2>&1); exit 5'", R"("limits": {"pids": 24})", R"(exited 5 ["pids"])", 1},
    {Trouble::Way::python, "held = b'x' * (64 << 20)", R"("warm": {"python": ["colorsys"]}, "limits": {"memory": "8MiB"})", R"(memory_limit ["memory"])", 1},
    {Trouble::Way::command, "exec tail /dev/zero", R"("limits": {"memory": "8MiB"})", R"(memory_limit ["memory"])", 2},
    {Trouble::Way::command, "while :; do :; done", R"("limits": {"cpu": "10ms"})", R"(cpu_limit ["cpu"])", 1},
    {Trouble::Way::job, "mkdir -p /a/b/c; chown -R 9 /a; chmod 0 /a/b /a; head -c 4000000 /dev/zero >/f; exec sleep 999", R"("image": "base", "user": "root", "limits": {"disk": "1MiB"})", R"(disk_limit ["disk"])", 0.3},
    {Trouble::Way::job, "rm -r /etc; ln -s / /etc; mkfifo /p; cp /usr/bin/sh /s; chmod 6777 /s", R"("image": "layered", "user": "root", "save": "saved")", "exited 0 []", 0.1},
    {Trouble::Way::job, "for i in $(seq 20); do nc 192.0.2.1 $i || nc host$i.test 80; done 2>/dev/null", R"("image": "base", "network": {"allow": ["none"]})", "exited 1 []", 0.3},
    {Trouble::Way::job, "for i in $(seq 8); do sleep 999 | nc machine 80 & done; exec sleep 999", R"("image": "base", "network": {"group": "g"}, "limits": {"wall": "50ms"})", R"(wall_limit ["wall"])", 0.3},
    {Trouble::Way::call, "snapshot", R"("name": "half")", "answered", 0.1},
    {Trouble::Way::call, "fork", R"("detach": false)", "answered", 0.1},
    {Trouble::Way::call, "build", R"("name": "built", "dockerfile": "FROM base\nRUN tail /dev/zero", "request": {"limits": {"memory": "8MiB"}})", "build_failed", 0.1},
    {Trouble::Way::call, "network", R"("allow": ["public"])", "denied", 0.3},
    {Trouble::Way::call, "activity", R"("all": true)", "denied", 0.3},
    {Trouble::Way::job, "true", R"("mounts": [{"from": "/etc"}])", "denied", 1},
    {Trouble::Way::job, "true", R"("limits": {"memory": "1TiB"})", "denied", 1},
};
// clang-format on

}  // namespace entomb::test
