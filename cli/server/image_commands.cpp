// entomb image and entomb cache.

#include "cli/commands.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/job_flags.hpp"
#include "cli/job/pull_progress.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "cli/server/image_work.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/job/request_json.hpp"
#include "sandbox/image/image_json.hpp"

namespace entomb::cli {
namespace {

bool is_about_images(const Arguments& arguments) { return arguments.command.starts_with("image"); }

TreeStore::Name stored_name(const Arguments& arguments, const std::string& text = {}) {
  return {owner_of_trees(arguments), is_about_images(arguments) ? TreeStore::Kind::image : TreeStore::Kind::cache,
          text};
}

Result<std::unique_ptr<TreeStore>> open_tree_store(const Arguments& arguments) {
  ENTOMB_LET(StoreOptions options, store_options(arguments));
  ENTOMB_LET(const JobIdentity identity, choose_job_identity(false));
  return std::make_unique<TreeStore>(std::move(options), std::pair{identity.uid, identity.gid});
}

Result<json::value> list_stored(const Arguments& arguments) {
  // A script that removes what it lists must be given only its own images, unless it asks for the operator's.
  const bool is_narrowed = arguments.has("--principal");
  const bool with_operators =
      is_about_images(arguments) && !is_narrowed && (!arguments.has("--json") || arguments.has("--usable"));
  if (uses_server(arguments)) {
    ENTOMB_LET(const Session session, Session::open(arguments));
    return session.client->call(is_about_images(arguments) ? "images" : "caches",
                                with_owner(arguments, {{"all", arguments.has("--all")}, {"usable", with_operators}}));
  }
  ENTOMB_LET(const auto store, open_tree_store(arguments));
  const TreeStore::Name name = stored_name(arguments);
  const auto whose = arguments.has("--all") && !is_narrowed ? std::nullopt : std::optional(name.principal);
  const auto any_image = [](const std::string&) { return true; };
  ENTOMB_LET(const auto trees,
             whose&& with_operators ? store->list_usable(*whose, any_image) : store->list(whose, name.kind));
  return json::value(to_json(trees));
}

// A pull takes its settings in the form of the request that it would be for.
Result<TypedRequest> read_pull(const Arguments& arguments) {
  TypedRequest given;
  ENTOMB_LET(given.fields, job_fields(arguments));
  given.fields["image"] = arguments.operands[0];
  given.fields.erase("scratch");
  ENTOMB_TRY(given.read());
  ENTOMB_TRY(check_pull(given.request));
  return given;
}

}  // namespace

Result<int> pull_command(const Arguments& arguments) {
  ENTOMB_LET(const TypedRequest given, read_pull(arguments));
  const std::string name =
      arguments.operands.size() > 1 ? arguments.operands[1] : ImageRef::parse(given.request.image).usual_name();
  ENTOMB_TRY(check_stored_name("NAME", name));
  const auto show = pull_progress([](const std::string& line) { say(line); });
  const auto work = [&](Trees& trees, Trees::Client client, Trees::Receiver done) {
    return trees.pull(std::move(client), name, std::move(done));
  };
  ENTOMB_LET(
      const std::optional<json::value> image,
      do_image_work(arguments, {given, name, "pull", {{"request", to_json(given)}, {"name", name}}, work, show}));
  if (!image) return exit_cancelled;
  ENTOMB_TRY(tell_of_stored(arguments, *image));
  return 0;
}

Result<int> inspect_command(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  json::value image;
  if (uses_server(arguments)) {
    ENTOMB_LET(const Session session, Session::open(arguments));
    ENTOMB_LET(image, session.client->call("inspect_image", with_owner(arguments, {{"name", name}})));
  } else {
    ENTOMB_LET(const auto store, open_tree_store(arguments));
    ENTOMB_LET(image, inspect_image({.principal = stored_name(arguments).principal, .image = name}, *store, {}));
  }
  ENTOMB_TRY(print(json_line(image)));
  return 0;
}

Result<int> prune_command(const Arguments& arguments) {
  json::value freed;
  if (uses_server(arguments)) {
    ENTOMB_LET(const Session session, Session::open(arguments));
    ENTOMB_LET(freed, session.client->call("prune_images", {{"all", arguments.has("--all")}}));
  } else {
    ENTOMB_LET(const auto store, open_tree_store(arguments));
    ENTOMB_LET(const Size size, store->prune(arguments.last("--as")));
    freed = json::object{{"bytes", size.bytes}};
  }
  ENTOMB_TRY(print(arguments.has("--json") ? json_line(freed) : formatted("removed {} bytes\n", cell(freed, "bytes"))));
  return 0;
}

Result<int> ls_command(const Arguments& arguments) {
  ENTOMB_LET(const json::value trees, list_stored(arguments));
  std::vector<Row> rows{{"NAME", "BYTES", "USED (UTC)", "DIGEST", "SOURCE", "PRINCIPAL"}};
  std::string lines;
  for (const json::value& tree : trees.as_array()) {
    lines += json_line(tree);
    const bool is_image = is_about_images(arguments);
    rows.push_back({cell(tree, "name"), cell(tree, "bytes"), cell(tree, "used_ns"),
                    is_image ? cell(tree, "digest") : "", is_image ? cell(tree, "source") : "",
                    cell(tree, "principal")});
  }
  drop_if_empty(rows, {"PRINCIPAL"});
  if (!is_about_images(arguments)) drop_if_empty(rows, {"DIGEST", "SOURCE"});
  ENTOMB_TRY(print(arguments.has("--json") ? lines : table(std::move(rows))));
  return 0;
}

Result<int> rm_command(const Arguments& arguments) {
  if (uses_server(arguments)) {
    ENTOMB_LET(const Session session, Session::open(arguments));
    for (const std::string& name : arguments.operands)
      ENTOMB_TRY(session.client->call(is_about_images(arguments) ? "remove_image" : "remove_cache",
                                      with_owner(arguments, {{"name", name}})));
    return 0;
  }
  ENTOMB_LET(const auto store, open_tree_store(arguments));
  for (const std::string& name : arguments.operands) ENTOMB_TRY(store->remove(stored_name(arguments, name)));
  return 0;
}

}  // namespace entomb::cli
