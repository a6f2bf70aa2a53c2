#include "sandbox/image/store_job.hpp"

#include <sstream>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"

namespace entomb {

size_t layers_to_keep(const TreeRecipe& recipe, bool can_stack) {
  constexpr size_t deepest_cache = 12;
  constexpr size_t merged_at_once = 20;
  if (!recipe.base || !can_stack) return 0;
  const Tree& base = *recipe.base;
  const size_t depth = base.layers.size();
  if (recipe.name.kind != TreeStore::Kind::cache) return depth < Tree::most_layers ? depth : depth - merged_at_once;
  if (depth < deepest_cache) return depth;
  // Merging the lowest too frees what has been deleted, but is worth its time only once the rest is as large.
  return base.size().bytes < 2 * base.size(1).bytes ? 1 : 0;
}

HelperJob store_job(const LayerWork& work, const TreeRecipe& recipe, size_t kept, const std::string& draft, Size most) {
  const bool is_cache = recipe.name.kind == TreeStore::Kind::cache;
  json::object order{
      {"is_hashed", !recipe.name.text.empty()}, {"is_cache", is_cache}, {"hides_workspace", recipe.hides_workspace}};
  order["is_build_step"] = recipe.sandbox && recipe.name.kind == TreeStore::Kind::step;
  json::array sources;
  std::vector<SandboxSpec::Attachment> attachments;
  const auto attach = [&](SandboxSpec::Attachment attachment) {
    return json::value(attachments.emplace_back(std::move(attachment)).to);
  };
  const auto of_sandbox = [&](const std::string& folder, const char* to) {
    const std::string path = formatted("{}/{}", wire::kept_layers, folder);
    return attach({.field = "its changes", .from = path, .to = to, .owner = recipe.sandbox});
  };
  if (recipe.sandbox) sources.push_back(of_sandbox(recipe.changes + "/upper", "/changes"));
  json::array workspace;
  if (!recipe.workspace.empty()) workspace.push_back(of_sandbox(recipe.workspace, "/work"));
  if (recipe.checkout) {
    workspace.push_back(
        attach({.field = "repo", .from = std::string(workspace_path), .to = "/checkout", .owner = recipe.checkout}));
  }
  order["workspace"] = std::move(workspace);
  if (!recipe.host_folder.empty()) {
    sources.push_back(
        attach({.field = "image", .from = recipe.host_folder, .to = "/source", .use = HostAccess::Use::image}));
    order["host_folder"] = sources.back();
  }
  if (const HeldTree& base = recipe.base) {
    if (is_cache) order["before"] = json::array(1, attach(attachment_of(*base, "the cache", "/before")));
    if (kept > 0) order["below"] = json::array(1, attach(attachment_of(*base, "its layers", "/below", kept)));
    if (kept == 0) sources.push_back(attach(attachment_of(*base, "its layers", "/merged")));
    for (size_t i = base->layers.size(); kept > 0 && i-- > kept;) {
      const std::string root = base->root_of(base->layers[i]);
      sources.push_back(
          attach({.field = "its layers", .from = root, .to = formatted("/merged{}", i), .use = std::nullopt}));
    }
  }
  order["sources"] = std::move(sources);
  HelperJob job = work.job(recipe.copy ? "copy" : "store", std::move(order), draft, most);
  if (is_cache) job.request.standard_input = Bytes{recipe.given};
  if (recipe.copy) job.request.standard_input = Bytes{recipe.copy->input};
  if (recipe.copy && recipe.copy->from) attach(*recipe.copy->from);
  std::ranges::move(attachments, std::back_inserter(job.attachments));
  return job;
}

wire::Top top_in(const HelperAnswer& answer) {
  wire::Top top;
  std::istringstream(answer.value("top")) >> top.uid >> top.gid >> top.mode;
  return top;
}

Result<std::optional<TreeStore::Addition>> read_store_answer(const JobResult& helper, const JobIdentity& identity,
                                                             const TreeRecipe& recipe, size_t kept) {
  const HelperAnswer answer(helper.out);
  if (!helper.succeeded()) return failure_of(helper, answer);
  if (answer.value("change") == "none") return std::nullopt;
  TreeStore::Addition addition{.base = recipe.base,
                               .kept = kept,
                               .is_on_host = recipe.is_on_host,
                               .name = recipe.name,
                               .origin = recipe.origin,
                               .gives_way = answer.value("change") == "slight"};
  ENTOMB_LET(addition.layers, layers_in(answer, identity));
  if (addition.layers.size() != 1) return failure_of(helper, answer);
  if (recipe.base && recipe.name.kind != TreeStore::Kind::step) addition.config = recipe.base->config;

  Layer& layer = addition.layers[0];
  const std::string files = layer.key.empty() ? random_hex(16) : layer.key;
  layer.key =
      digest_of(formatted("saved {} {} {}", kept > 0 ? recipe.base->layers[kept - 1].key : "", layer.first_uid, files));
  addition.digest = digest_of_saved(layer, recipe.is_on_host, addition.config);
  return addition;
}

std::string digest_of_saved(const Layer& top, bool is_on_host, const ImageConfig& config) {
  return digest_of(formatted("{} {} {}", top.key, is_on_host, config.text));
}

}  // namespace entomb
