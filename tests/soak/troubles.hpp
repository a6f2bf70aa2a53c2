#pragma once

// What the mixed load runs, and how each must end.
namespace entomb::test {

struct Trouble {
  enum class Way {
    job,      // Under sh.
    python,   // A job under Python.
    command,  // Under sh, in the principal's open sandbox.
  };
  Way way;
  const char* script;  // If it has "ok" in it, that is what it prints.
  const char* fields;
  const char* ending;  // With its limits_hit; or the code with which the call is refused.
  double weight;
};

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
    {Trouble::Way::job, "true", R"("mounts": [{"from": "/etc"}])", "denied", 1},
    {Trouble::Way::job, "true", R"("limits": {"memory": "1TiB"})", "denied", 1},
};
// clang-format on

}  // namespace entomb::test
