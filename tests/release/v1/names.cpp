// Names every field and call of the released headers. It only has to compile.

#include <entomb/entomb.hpp>

using namespace entomb;
using namespace std::chrono_literals;

Request whole_request() {
  const Limits limits{.wall = 1s,
                      .cpu = 1s,
                      .memory = gibibytes(1),
                      .pids = 1,
                      .stack = mebibytes(1),
                      .workspace = kibibytes(4),
                      .files = 1,
                      .output = Size{1},
                      .on_output_limit = OnOutputLimit::kill,
                      .artifacts = parse_size("1M").value(),
                      .artifact_files = parse_count("1").value(),
                      .grace = parse_duration("1s").value(),
                      .cores = parse_cores("0").value(),
                      .connections = 1,
                      .traffic = Size{1}};
  return {.argv = {"true"},
          .verb = "",
          .params = {{"a", "b"}},
          .env = {{"A", "b"}},
          .cwd = "",
          .standard_input = Bytes{.data = ""},
          .repo = Repo{"/", "HEAD", 0, false, false, "", {}},
          .inputs = {{.source = HostPath{.path = "/"}, .to = "a", .executable = true, .digest = "", .exclude = {}},
                     {StoredFile{.job = "", .artifact = ""}}},
          .exclude = {},
          .mounts = {{.from = "/", .to = "a"}},
          .overlays = {},
          .scratch = "",
          .collect = {},
          .diff = false,
          .limits = limits,
          .waive = {Control::memory, Control::pids, Control::cpu, Control::workspace, Control::files},
          .key = "",
          .principal = "",
          .labels = {},
          .network = {.allow = {}}};
}

JobResult whole_result() {
  return {.id = "",
          .key = "",
          .principal = "",
          .labels = {},
          .request_digest = "",
          .verdict = Verdict::exited,
          .exit_code = 0,
          .signal = 0,
          .error = Error{.code = std::string("code"), .message = ""},
          .out = {.kept = "", .bytes = 0, .head = 0},
          .err = {},
          .usage = {.wall = {}, .user = {}, .system = {}, .peak_memory = {}, .queue = {}, .setup = {}},
          .limits_hit = {"wall"},
          .enforced = {},
          .waived = {},
          .warnings = {},
          .commit = "",
          .artifacts = {{.id = "", .path = "", .size = 0, .digest = "", .executable = false, .state = {}}},
          .skipped = {{.path = "", .reason = ""}},
          .network = {{.target = "", .allowed = true, .connections = 0, .sent = 0, .received = 0, .reason = ""}}};
}

std::string use_an_engine() {
  auto engine = Engine::create({.concurrency = 1,
                                .build_ahead = true,
                                .output_memory = Size{1},
                                .checkout_cache = Size{1},
                                .store = {.state = "", .capacity = Size{1}, .retention = 1s},
                                .phase_limit = 1s,
                                .spare_fds = 1});
  if (!engine || !validate(whole_request())) return engine.error().code == "usage" ? "" : engine.error().code;
  const JobResult result = engine.value()->run(whole_request());
  const Result<> settled = result.succeeded() ? engine.value()->adopt("", "", true) : engine.value()->discard("");
  return settled.error().message + signal_name(9) + to_string(Size{result.out.dropped()}) + to_string(1s) +
         std::string(name_of(result.verdict));
}
