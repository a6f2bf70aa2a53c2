// Uses what docs/embedding.md showed, beyond ../v1/names.cpp. It only has to compile.

#include <entomb/entomb.hpp>

using namespace std::chrono_literals;

int complain(const std::string& message) { return message.empty() ? 0 : 1; }

int first_example() {
  auto engine = entomb::Engine::create({.concurrency = 8});
  if (!engine) return complain(engine.error().message);
  entomb::JobResult result = engine.value()->run({.argv = {"echo", "hi"}});
  return result.exit_code.value_or(1);
}

int look_at(const entomb::Error& error) {
  return error.is(entomb::ErrorCode::not_found) ? error.system_error : complain(error.field + error.fix);
}

// "Request and JobResult mirror the JSON."
entomb::Request newer_fields() {
  return {.repo = entomb::Repo{.url = "/", .refs = {"main"}},
          .limits = {.idle = 1min},
          .explain = true,
          .warm = {.python = {"json"}},
          .image = "debian:12",
          .image_credential = "login",
          .image_addresses = {"10.0.0.6"},
          .user = "root",
          .save = "ready",
          .caches = {{.name = "go", .to = "cache", .read_only = true}},
          .discard = {"stderr"},
          .stdout_artifact = "log",
          .partner = std::make_shared<entomb::Request>(),
          .transcript = true,
          .terminal = entomb::TerminalSize{.rows = 40, .columns = 120},
          .preload = {"/usr"}};
}

std::string newer_fields(const entomb::JobResult& result) {
  const entomb::Denial& denial = result.denied->front();
  return denial.kind + denial.what + std::to_string(denial.count) + denial.fix + result.image + result.ended_first +
         result.partner->id + std::to_string(result.ended_ns - result.started_ns) + to_string(result.usage.max_rss) +
         std::to_string(result.network.front().fetch);
}

void every_call(const entomb::Request& request, int fd) {
  auto created =
      entomb::Engine::create({.store = {.state = "state"}, .spare_fds = 64, .total_memory = entomb::gibibytes(1)});
  entomb::Engine& engine = *created.value();
  engine.cancel(engine.submit(request));
  if (!engine.adopt("id", "folder") || !engine.discard("id")) return;

  const std::string id = engine.open(request, 2h).value();
  const entomb::JobResult result = engine.exec(id, {.argv = {"cat"}, .limits = {.wall = 10min}}, fd);
  engine.cancel(engine.launch(id, request, fd));
  engine.cancel(engine.launch(id, request));
  if (!engine.write(id, "path", result.out.kept) || engine.read(id, "path").value().empty()) return;
  if (!engine.put(id, "host_path", "to") || !engine.get(id, "path", "host_folder")) return;
  engine.close(engine.open(request).value());
  engine.close(id, "save");
}
