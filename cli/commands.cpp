#include "cli/commands.hpp"

#include "cli/job/job_flags.hpp"

namespace entomb::cli {
namespace {

constexpr Flag request_flags[] = {
    {"--request", "FILE|-", "Read the request from JSON; flags override it"},
    {"-i,--interactive", nullptr, "Pass your standard input on; the same as --stdin -"},
};

constexpr Flag run_flags[] = {
    {"--result", "FILE", "Write the result JSON there"},
    {"--json", nullptr, "Print the result JSON instead of streaming"},
};

constexpr Flag batch_flags[] = {
    {"--retry", "VERDICTS", "Run a key again if it is on record as one of these, such as lost,cancelled"},
};

constexpr Flag exec_flags[] = {
    {"--detach", nullptr, "Print the command's id and leave it running, for logs, wait and cancel"},
};

constexpr Flag put_flags[] = {
    {"--exclude", "GLOB", "Leave these out of folders"},
    {"--user", "NAME|UID[:GID]", "Write them as this user (the sandbox's)"},
};

constexpr Flag get_flags[] = {
    {"--to", "DIR", "Write the file or folder there; with PATH/, what the folder holds"},
    {"--overwrite", nullptr, "Replace files that are in the way"},
    {"--user", "NAME|UID[:GID]", "Read only what this user can"},
};

constexpr Flag adopt_at_once_flags[] = {
    {"--adopt-to", "DIR", "Adopt the collected files at once"},
    {"--overwrite", nullptr, "Let them replace other files"},
};

constexpr Flag pool_flags[] = {
    {"-j,--jobs", "COUNT", "Jobs at once (one for each core)"},
    {"--output-memory", "SIZE", "For the kept output of all running jobs (half of Entomb's memory)"},
    {"--checkout-cache", "SIZE", "Memory for checkouts that later jobs may share (an eighth of the total)"},
    {"--no-reuse", nullptr, "Let nothing that has served a job serve another; slower"},
};

constexpr Flag supervisor_flags[] = {
    {"--total-memory", "SIZE", "Memory of all jobs together (the limit of Entomb's cgroup, less a reserve)"},
    {"--upstream-proxy", "URL", "Reach public addresses through this HTTP proxy ($ENTOMB_UPSTREAM_PROXY)"},
};

constexpr Flag state_flags[] = {
    {"--state", "DIR", "Where quarantined files and records live ($XDG_STATE_HOME/entomb)"},
};

constexpr Flag client_flags[] = {
    {"--socket", "PATH", "Use the server there ($ENTOMB_SOCKET)"},
    {"--as", "PRINCIPAL", "Act for this principal"},
};

constexpr Flag serve_flags[] = {
    {"--socket", "PATH", "Listen there"},
    {"--private", nullptr, "Serve only the socket on standard input, with no records, and die with its owner"},
    {"--policy", "FILE", "Who may do what, in TOML (none: only your own uid is let in)"},
    {"--single-id", nullptr, "Take no range of ids, so that no sandbox has more users than one"},
    {"--max-queue", "COUNT", "Jobs that may wait (10000)"},
    {"--max-connections", "COUNT", "Clients at once (256)"},
};

constexpr Flag measure_flags[] = {
    {"-r,--runs", "COUNT", "Timed runs of each command (10)"},
    {"-w,--warmup", "COUNT", "Runs of each before those (1)"},
    {"-N,--no-shell", nullptr, "Split each command at spaces, honouring quotes, instead of giving it to sh"},
    {"--export-json", "FILE", "Write the summary and every run there"},
    {"--export-csv", "FILE", "Write one row for each run there"},
    {"--export-markdown", "FILE", "Write the summary there, as a table"},
    {"--export-svg", "FILE", "Plot each run's wall time there"},
    {"-s,--setup", "CMD", "Run this once, untimed, in a sandbox that a command's runs then share"},
    {"-p,--prepare", "CMD", "Run this before each run, untimed, in its sandbox"},
    {"-L,--parameter-list", "NAME VALUES",
     "Measure each command with {NAME} as each of these, which have commas between"},
    {"-P,--parameter-scan", "NAME MIN MAX", "The same with each number from MIN to MAX"},
    {"-D,--parameter-step-size", "STEP", "Between those numbers (1)"},
    {"-n,--command-name", "NAME", "Show this in place of the command; give one for each"},
    {"-i,--ignore-failure", nullptr, "Count a run whatever its exit code is"},
};

constexpr Flag ps_flags[] = {
    {"--last", "COUNT", "How many of the newest jobs that match (1000)"},
    {"-a,--all", nullptr, "Every principal's jobs; for the server's own user"},
    {"--principal", "NAME", "Of those, only this principal's"},
    {"--status", "STATES", "Only in these states, such as queued,running"},
    {"--verdict", "VERDICTS", "Only with these verdicts, such as wall_limit,lost"},
    {"--failed", nullptr, "Only those that ended with an error, or in any other way than exit code 0"},
    {"--label", "NAME[=VALUE]", "Only with this label"},
    {"--since", "TIME", "Only those submitted since this long ago (2h) or this time (2026-01-31T12:00:00Z)"},
};

constexpr Flag top_flags[] = {
    {"--interval", "TIME", "Between updates (1s)"},
    {"--once", nullptr, "Print one screen, as it does when stdout is no terminal"},
};

constexpr Flag owner_flags[] = {
    {"-a,--all", nullptr, "Of every principal; for the server's own user"},
    {"--principal", "NAME", "Of this principal, or with '' the shared ones; for the server's own user"},
};

constexpr Flag image_ls_flags[] = {{"--usable", nullptr, "With --json, add the operator's images that you may run"}};
constexpr Flag policy_flags[] = {{"--as", "PRINCIPAL", "Say all that this principal may do"}};
constexpr Flag logs_flags[] = {{"-f,--follow", nullptr, "Go on until the job ends"}};
constexpr Flag stats_flags[] = {{"--prometheus", nullptr, "Print Prometheus text"}};

constexpr Flag audit_flags[] = {
    {"--principal", "NAME", "Only this principal's events"},
    {"--job", "ID", "Only this job's"},
    {"--since", "TIME", "From this long ago (2h) or this time (2026-01-31T12:00:00Z)"},
    {"--until", "TIME", "Up to then"},
};

constexpr Flag store_flags[] = {
    {"--store-size", "SIZE", "The most that the quarantine holds (10GiB)"},
    {"--retention", "TIME", "How long it keeps a job's files (7d)"},
    {"--image-store", "SIZE", "The most that images and caches hold together (100GiB)"},
    {"--cache-size", "SIZE", "The most that one cache holds (10GiB)"},
};

constexpr Flag pull_flags[] = {
    {"--image-credential", "FILE", "Holds USER:SECRET for the registry"},
    {"--image-address", "IP", "A private address that the registry may be at"},
    {"--wall", "TIME", "For the download (1h)"},
    {"--traffic", "SIZE", "Bytes to and from the registry (10GiB)"},
    {"--scratch", "DIR", "Has no effect, since a pull writes straight to the store"},
    {"--waive", "CONTROL", "Pull even if the host cannot enforce memory, pids, cpu, workspace or files"},
};

constexpr Flag build_flags[] = {
    {"-t,--tag", "NAME", "The name that the image gets"},
    {"-f,--file", "FILE|-", "The Dockerfile (FOLDER/Dockerfile)"},
    {"--target", "STAGE", "Build this stage (the last)"},
    {"--build-arg", "NAME[=VALUE]", "Give an ARG this value, or that of your own variable"},
    {"--secret", "id=ID,src=FILE", "For RUN --mount=type=secret; or id=ID,env=VARIABLE"},
    {"--allow", "RULE", "Let steps reach HOST:PORT, HOST:*, *.NAME:PORT or public"},
    {"--no-network-variables", nullptr, "Give RUN no variables for the proxy or for certificates"},
    {"--no-cache", nullptr, "Run every step again"},
    {"-q,--quiet", nullptr, "Show no steps and no output"},
    {"--image-address", "IP", "A private address that a registry may be at"},
};

constexpr Flag build_limit_flags[] = {
    {"--wall", "TIME", "Time (1h)"},
    {"--cpu", "TIME", "CPU time (none)"},
    {"--memory", "SIZE", "Memory (2GiB)"},
    {"--pids", "COUNT", "Processes and threads (1024)"},
    {"--disk", "SIZE", "What it may write (32GiB)"},
    {"--files", "COUNT", "Files that it may write (2000000)"},
    {"--traffic", "SIZE", "Bytes over the network (10GiB)"},
    {"--connections", "COUNT", "Connections at once (64)"},
    {"--waive", "CONTROL", "Build even if the host cannot enforce memory, pids, cpu, workspace, files or users"},
};

constexpr Flag close_flags[] = {{"--save", "NAME", "First store its files as an image; if that fails, it stays open"}};

constexpr Flag network_flags[] = {{"--allow", "RULE", "HOST:PORT, HOST:*, *.NAME:PORT or public"}};

constexpr Flag adopt_flags[] = {
    {"--to", "DIR", "Where the files go"},
    {"--overwrite", nullptr, "Replace other files that are in the way"},
};

constexpr Flag listing_flags[] = {
    {"--json", nullptr, "Print JSON"},
};

constexpr const char* run_examples = R"help(  entomb run -- echo hi
  entomb run --input main.c --wall 30s --memory 512MiB -- sh -c 'cc main.c && ./a.out'
  entomb run --input . --exclude .git --mount /opt/jdk --env JAVA_HOME=/opt/jdk -- make test
  entomb run --repo . --ref main --collect 'out/**' --adopt-to results -- make test
  entomb run --image debian:12 --user root --save ready --input setup.sh -- ./setup.sh
  entomb run --allow example.org:443 -- curl -sS https://example.org/
  entomb run -it --repo . -- bash
  echo 3 4 | entomb run -i --input solve.py --cpu 2s --json -- python3 solve.py

Exit status: the job's code, or 128 + its signal; 124 a limit stopped it; 125 refused, or Entomb failed;
126 not executable; 127 not found; 130 cancelled.)help";

constexpr const char* batch_examples = R"help(  echo '{"argv": ["echo", "hi"]}' | entomb batch -
  entomb batch -j 8 --wall 30s jobs.jsonl > results.jsonl
  jq -r 'select(.exit_code != 0) | "\(.line) \(.verdict)"' results.jsonl

Job flags and limits are defaults for every line. With --state, lines that have a key run once: a second run resumes.
Exit status: 0 if every job exited 0; 1 otherwise; 125 Entomb failed; 130 cancelled.)help";

}  // namespace

const std::vector<Command>& commands() {
  using enum Command::Operands;
  static const RequestFlags for_jobs(RequestKind::job);
  const FlagGroup job{"Job", for_jobs.fields};
  const FlagGroup limits{"Limits", for_jobs.limits};
  static const RequestFlags for_sandboxes(RequestKind::sandbox);
  static const RequestFlags for_commands(RequestKind::command);
  const FlagGroup adopt_at_once{"Options", adopt_at_once_flags};
  const FlagGroup request{"Job", request_flags};
  const FlagGroup state{"Where", state_flags};
  const FlagGroup store{"Where", store_flags};
  const FlagGroup client{"Where", client_flags};
  const FlagGroup pool{"Options", pool_flags};
  const FlagGroup supervisor{"Options", supervisor_flags};
  const FlagGroup json{"Options", listing_flags};
  const FlagGroup owners{"Options", owner_flags};
  const FlagGroup owner{"Options", std::span(owner_flags).last(1)};
  static const std::vector<Command> all{
      {"run",
       "Run one job and stream its output",
       argv,
       "-- ARGV...",
       {{"Options", run_flags}, adopt_at_once, supervisor, request, job, limits, client, state, store},
       run_examples,
       run_command},
      {"batch",
       "Run JSON Lines requests, and print a result line as each job ends",
       one,
       "FILE|-",
       {{"Options", batch_flags}, pool, supervisor, job, limits, client, state, store},
       batch_examples,
       batch_command,
       {"--key"}},
      {"doctor",
       "Try each control on this host, and give the fix for each that is missing",
       none,
       "",
       {json},
       "  entomb doctor\n  entomb doctor --json | jq -r '.checks[].fix // empty'\n\n"
       "Exit status: 0 if a default job ran and all of its controls held; 1 otherwise.",
       doctor_command},
      {"measure",
       "Benchmark and compare shell commands, each run in a fresh sandbox",
       some,
       "CMD...",
       {{"Options", measure_flags}, json, job, limits, state},
       "  entomb measure --input data.txt --cores 1 'gzip -1 <data.txt | wc -c' 'gzip -9 <data.txt | wc -c'\n"
       "  entomb measure --runs 50 --no-shell --input old --input new --export-csv runs.csv ./old ./new\n"
       "  entomb measure --input data.txt --discard stdout -P level 1 9 --export-svg gzip.svg 'gzip -{level} "
       "<data.txt'",
       measure_command,
       {"--key", "--verb", "--param"}},
      {"adopt",
       "Verify a job's quarantined files and write them to a folder",
       one,
       "ID --to DIR",
       {{"Options", adopt_flags}, client, state},
       "  entomb adopt 5c2effc83cdc8556c9fa --to results",
       adopt_command},
      {"discard",
       "Delete jobs' quarantined files",
       some,
       "ID...",
       {client, state},
       "  entomb discard 5c2effc83cdc8556c9fa",
       discard_command},
      {"artifacts",
       "List the files in a state folder's quarantine",
       none,
       "",
       {json, state},
       "  entomb artifacts --json | jq -r .job | xargs entomb discard",
       artifacts_command},
      {"build",
       "Build an image from a Dockerfile",
       one,
       "-t NAME FOLDER",
       {{"Options", build_flags},
        json,
        supervisor,
        {"Limits of each step", build_limit_flags},
        client,
        state,
        {"Where", std::span(store_flags).subspan(2, 2)}},
       "  entomb build -t task --allow public task/environment\n  entomb build -t tests --target test --build-arg "
       "VERSION=2 .\n\nExit status: 0; 1 the Dockerfile or one of its steps failed; 125 refused, or Entomb failed; 130 "
       "cancelled.",
       build_command},
      {"image pull",
       "Unpack an image into the store",
       one_or_two,
       "REF [NAME]",
       {{"Options", pull_flags}, supervisor, client, state, {"Where", std::span(store_flags).subspan(2, 1)}},
       "  entomb image pull docker://example.org/library/debian:12\n  entomb image pull docker-archive:app.tar app\n\n"
       "REF is docker://NAME, oci:PATH:TAG, docker-archive:FILE or ./FOLDER. NAME defaults to its last part.",
       pull_command},
      {"image ls",
       "List the stored images",
       none,
       "",
       {owners, {"Options", image_ls_flags}, json, client, state},
       "  entomb image ls",
       ls_command},
      {"image inspect",
       "Print a stored image's configuration, layers and size, as JSON",
       one,
       "NAME",
       {owner, client, state},
       "  entomb image inspect debian:12 | jq .config.config.Env",
       inspect_command},
      {"image export",
       "Write a stored image as an OCI layout, or as an archive for docker load",
       two,
       "NAME TARGET",
       {owner, client, state},
       "  entomb image export ready oci:layout:ready\n  entomb image export ready docker-archive:ready.tar",
       export_command},
      {"image prune",
       "Remove the layers and build steps that no image, cache or job needs",
       none,
       "",
       {{"Options", std::span(owner_flags).first(1)}, json, client, state},
       "  entomb image prune",
       prune_command},
      {"image rm",
       "Remove stored images",
       some,
       "NAME...",
       {owner, client, state},
       "  entomb image rm debian:12",
       rm_command},
      {"cache ls", "List the caches", none, "", {owners, json, client, state}, "  entomb cache ls", ls_command},
      {"cache rm", "Remove caches", some, "NAME...", {owner, client, state}, "  entomb cache rm go-build", rm_command},
      {"serve",
       "Run jobs for clients of a control socket",
       none,
       "--socket PATH",
       {{"Options", serve_flags}, pool, supervisor, state, store},
       "  entomb serve --socket entomb.sock --state state --policy policy.toml -j 8\n\nSIGHUP reloads the policy. "
       "SIGTERM drains; a second one cancels every job; a third quits at once.",
       serve_command},
      {"submit",
       "Start a job on a server and print its id; it outlives this command",
       argv,
       "-- ARGV...",
       {json, request, job, limits, client},
       "  entomb submit --socket entomb.sock --key build-7 --repo . -- make test\n  entomb submit --socket entomb.sock "
       "--as team-a --verb test --repo /srv/git/app",
       submit_command},
      {"open",
       "Open a sandbox on a server for many commands, and print its id",
       none,
       "",
       {json,
        {"Options", std::span(request_flags).first(1)},
        {"Sandbox", for_sandboxes.fields},
        {"Sandbox limits", for_sandboxes.limits},
        client},
       "  box=$(entomb open --repo . --diff --memory 1GiB --idle 30m)\n\n"
       "Its --env, --cwd and limits are the defaults of its commands.",
       open_command},
      {"exec",
       "Run a command in an open sandbox and stream its output",
       id_and_argv,
       "ID -- ARGV...",
       {{"Options", run_flags},
        {"Options", exec_flags},
        {"Options", request_flags},
        {"Command", for_commands.fields},
        {"Limits", for_commands.limits},
        client},
       "  entomb exec $box --wall 5m -- make test\n  entomb exec $box --detach -- python3 -m http.server\n\nExit "
       "status: as for run.",
       exec_command},
      {"put",
       "Copy files and folders into an open sandbox",
       id_and_some,
       "ID PATH[:TO]...",
       {{"Options", put_flags}, client},
       "  entomb put $box fix.patch tests:src/tests\n  echo 'print(1)' | entomb put $box -:main.py",
       put_command},
      {"get",
       "Print a file of an open sandbox, or copy a folder out",
       two,
       "ID PATH",
       {{"Options", get_flags}, client},
       "  entomb get $box report.xml\n  entomb get $box build/docs --to site",
       get_command},
      {"snapshot",
       "Store an open sandbox's files as an image, and leave it running",
       two,
       "ID NAME",
       {json, client},
       "  entomb snapshot $box half-way\n  other=$(entomb open --image half-way)",
       snapshot_command},
      {"fork",
       "Open a copy of an open sandbox, without its processes, and print its id",
       one,
       "ID",
       {json, client},
       "  copy=$(entomb fork $box)",
       fork_command},
      {"network",
       "Replace an open sandbox's network rules; with none, cut it off",
       one,
       "ID",
       {{"Options", network_flags}, client},
       "  entomb network $box --allow pypi.org:443 --allow files.pythonhosted.org:443\n  entomb network $box",
       network_command},
      {"forward",
       "Reach a port of an open sandbox from this host's loopback",
       two,
       "ID [LOCAL:]PORT",
       {client},
       "  entomb forward $box 8080:80\n\nIt prints the address, and runs until it is stopped or the sandbox ends.",
       forward_command},
      {"close",
       "End an open sandbox, collect its files, and print its result",
       one,
       "ID",
       {adopt_at_once, {"Options", close_flags}, json, client},
       "  entomb close $box --adopt-to results\n\nExit status: 0; or, if it had ended by itself, as for run.",
       close_command},
      {"ps",
       "List the jobs on a server, or in a state folder",
       none,
       "",
       {{"Options", ps_flags}, json, client, state},
       "  entomb ps --socket entomb.sock\n  entomb ps --all --failed --since 1h --label suite=nightly",
       ps_command},
      {"top",
       "Watch what runs on a server, with its CPU, memory and last output",
       none,
       "",
       {{"Options", top_flags}, client},
       "  entomb top --socket entomb.sock\n\nThe server's own user sees every principal. q ends it.",
       top_command},
      {"show",
       "Print what a job is doing or, once it is done, its result",
       one,
       "ID",
       {json, client, state},
       "  entomb show --socket entomb.sock 5c2e\n  entomb show --state state build-7",
       show_command},
      {"wait",
       "Wait for a job, print its result, and exit as run would",
       one,
       "ID",
       {json, client},
       "  entomb wait $(entomb submit -- make test)",
       wait_command},
      {"logs",
       "Print a job's output",
       one,
       "ID",
       {{"Options", logs_flags}, client},
       "  entomb logs -f $(entomb submit -- make test)",
       logs_command},
      {"cancel",
       "Stop a job, wait until it is dead, and print its verdict",
       one,
       "ID",
       {json, client},
       "  entomb cancel 5c2effc83cdc8556c9fa",
       cancel_command},
      {"stats",
       "Print a server's counters",
       none,
       "",
       {{"Options", stats_flags}, json, client},
       "  entomb stats --prometheus > entomb.prom",
       stats_command},
      {"audit",
       "Print a server's audit trail",
       none,
       "",
       {{"Options", audit_flags}, json, client, state},
       "  entomb audit --principal team-a --since 24h --json",
       audit_command},
      {"policy check",
       "Check a policy file, and say what it grants",
       one,
       "FILE",
       {{"Options", policy_flags}, json},
       "  entomb policy check policy.toml\n  entomb policy check policy.toml --as team-a\n\n"
       "Exit status: 0; 1 if it grants that principal nothing; 125 if a server would refuse the file.",
       policy_check_command},
      {"schema",
       "Print the JSON Schema of a request or of a result",
       one_or_two,
       "request|result [KIND]",
       {},
       "  entomb schema request > request.schema.json\n  entomb schema result | jq '.properties | keys'\n\n"
       "With a KIND (job, sandbox or command), it has only the fields that this kind of request may have.",
       schema_command},
      {"completions",
       "Print the script that completes entomb's commands and flags in a shell",
       one,
       "bash|zsh|fish",
       {},
       "  source <(entomb completions bash)\n  entomb completions fish > ~/.config/fish/completions/entomb.fish",
       completions_command},
  };
  return all;
}

}  // namespace entomb::cli
