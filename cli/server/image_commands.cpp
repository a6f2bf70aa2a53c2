// entomb image and entomb cache.

#include <csignal>

#include "cli/commands.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/job_flags.hpp"
#include "cli/job/pull_progress.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "ring/loop/signals.hpp"
#include "ring/server/tree_calls.hpp"

namespace entomb::cli {
namespace {

bool is_about_images(const Arguments& arguments) { return arguments.command.starts_with("image"); }

TreeStore::Name stored_name(const Arguments& arguments, const std::string& text = {}) {
  return {arguments.last("--as").value_or(""),
          is_about_images(arguments) ? TreeStore::Kind::image : TreeStore::Kind::cache, text};
}

// Listing and removing make no files, so they need no owner for them.
Result<std::unique_ptr<TreeStore>> open_tree_store(const Arguments& arguments) {
  ENTOMB_LET(StoreOptions options, store_options(arguments));
  return std::make_unique<TreeStore>(std::move(options), std::pair{::geteuid(), ::getegid()});
}

Result<json::value> list_stored(const Arguments& arguments) {
  if (uses_server(arguments)) {
    ENTOMB_LET(const Session session, Session::open(arguments));
    return session.client->call(is_about_images(arguments) ? "images" : "caches", {});
  }
  ENTOMB_LET(const auto store, open_tree_store(arguments));
  const TreeStore::Name name = stored_name(arguments);
  ENTOMB_LET(const auto trees, store->list(name.principal, name.kind));
  return json::value(to_json(trees));
}

// A pull takes its settings in the form of the request that it would be for.
Result<Trees::Client> read_pull(const Arguments& arguments) {
  TypedRequest given;
  ENTOMB_LET(given.fields, job_fields(arguments));
  given.fields["image"] = arguments.operands[0];
  ENTOMB_TRY(given.read());
  ENTOMB_TRY(validate(given.request, RequestKind::sandbox));
  if (ImageRef::parse(given.request.image).kind == ImageRef::Kind::stored)
    return make_error(ErrorCode::usage, "{} is no source", quote(given.request.image))
        .with_fix("write docker://NAME, oci:PATH:TAG, docker-archive:FILE or ./FOLDER");
  Permit permit;
  permit.helpers.wall = given.has("limits.wall") ? given.request.limits.wall.get() : std::chrono::hours(1);
  return Trees::Client{std::make_shared<const Request>(std::move(given.request)), std::move(permit)};
}

}  // namespace

Result<int> pull_command(const Arguments& arguments) {
  if (uses_server(arguments)) {
    return make_error(ErrorCode::usage, "a server pulls what a job names as docker://")
        .with_fix("to fill its store ahead, give its folder as --state");
  }
  ENTOMB_LET(Trees::Client client, read_pull(arguments));
  const std::string name =
      arguments.operands.size() > 1 ? arguments.operands[1] : ImageRef::parse(client.request->image).usual_name();
  ENTOMB_TRY(check_stored_name("NAME", name));
  ENTOMB_LET(SupervisorOptions options, supervisor_options(arguments));
  options.build_ahead = false;
  ENTOMB_LET(const auto loop, Loop::create());
  ENTOMB_LET(const auto supervisor, Supervisor::create(*loop, options));

  bool is_interrupted = false;
  ENTOMB_LET(const auto signals, Signals::watch_interrupts(*loop, [&](int) { is_interrupted = true; }));
  client.on_progress = pull_progress([](const std::string& line) { say(line); });
  std::optional<Result<Trees::Stored>> outcome;
  Ticket pull =
      supervisor->trees().pull(std::move(client), name, [&](Result<Trees::Stored> end) { outcome = std::move(end); });
  loop->run_until([&] { return outcome || is_interrupted; });
  pull.reset();
  loop->run_until([&] { return supervisor->is_idle(); });
  if (!outcome) return exit_cancelled;
  ENTOMB_LET(const Trees::Stored stored, std::move(*outcome));
  for (const std::string& warning : stored.warnings) say("warning: " + warning);
  ENTOMB_TRY(print(formatted("{} {}\n", name, stored.tree->digest)));
  return 0;
}

Result<int> ls_command(const Arguments& arguments) {
  ENTOMB_LET(const json::value trees, list_stored(arguments));
  std::vector<Row> rows{{"NAME", "BYTES", "USED (UTC)"}};
  if (is_about_images(arguments)) rows[0].insert(rows[0].end(), {"DIGEST", "SOURCE"});
  std::string lines;
  for (const json::value& tree : trees.as_array()) {
    lines += json_line(tree);
    Row& row = rows.emplace_back(Row{cell(tree, "name"), cell(tree, "bytes"), cell(tree, "used_ns"),
                                     cell(tree, "digest"), cell(tree, "source")});
    row.resize(rows[0].size());
  }
  ENTOMB_TRY(print(arguments.has("--json") ? lines : table(std::move(rows))));
  return 0;
}

Result<int> rm_command(const Arguments& arguments) {
  if (uses_server(arguments)) {
    ENTOMB_LET(const Session session, Session::open(arguments));
    for (const std::string& name : arguments.operands)
      ENTOMB_TRY(session.client->call(is_about_images(arguments) ? "remove_image" : "remove_cache", {{"name", name}}));
    return 0;
  }
  ENTOMB_LET(const auto store, open_tree_store(arguments));
  for (const std::string& name : arguments.operands) ENTOMB_TRY(store->remove(stored_name(arguments, name)));
  return 0;
}

}  // namespace entomb::cli
