#include "sandbox/image/build_jobs.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <boost/json/value_from.hpp>

#include "core/text/text.hpp"

namespace entomb {

json::object to_json(const dockerfile::Copy& copy) {
  json::array texts;
  for (const auto& [name, content] : copy.texts) texts.push_back(json::object{{"name", name}, {"content", content}});
  return {{"sources", json::value_from(copy.sources)},
          {"texts", std::move(texts)},
          {"exclude", json::value_from(copy.exclude)},
          {"checksum", or_null(copy.checksum)},
          {"to", copy.to},
          {"owner", copy.owner},
          {"mode", copy.mode ? json::value(*copy.mode) : json::value()},
          {"unpacks", copy.unpacks},
          {"is_exact", copy.is_exact},
          {"is_from_tree", copy.from.has_value()}};
}

TreeRecipe::Copy copy_recipe(const Request& parent, const dockerfile::Copy& copy, const CopyOrigin& origin) {
  json::object input = to_json(copy);
  input["ignore"] = json::value_from(origin.ignore);
  input["digest"] = or_null(origin.digest);
  input["pretends"] = parent.waive.contains(Control::users);
  input["most_bytes"] = (parent.limits.disk != Size() ? parent.limits.disk : parent.limits.workspace).bytes;
  TreeRecipe::Copy recipe{json_text(input)};
  if (origin.tree) recipe.from = attachment_of(*origin.tree, "--from", "/from");
  if (origin.download)
    recipe.from = {.field = "its URL", .from = std::string(workspace_path), .to = "/from", .owner = origin.download};
  if (!origin.context.empty())
    recipe.from = {.field = "context", .from = origin.context, .to = "/from", .use = HostAccess::Use::input};
  return recipe;
}

HelperJob survey_job(const LayerWork& work, const TreeRecipe::Copy& copy) {
  HelperJob job = work.job("survey", {});
  job.request.standard_input = Bytes{copy.input};
  if (copy.from) job.attachments.push_back(*copy.from);
  return job;
}

// The URL may hold a password or a token, so it is no part of the argv, which a server records.
void ask_for_download(const dockerfile::Copy& copy, Request& request) {
  request.argv = split(
      "curl --silent --show-error --fail --location --globoff --remote-time --proto =http,https --retry 2 --config - "
      "--output",
      ' ');
  request.argv.push_back("./" + copy.sources.at(0));
  std::string url = copy.url;
  for (const auto& [plain, escaped] : {std::pair{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"\r", "\\r"}})
    boost::replace_all(url, plain, escaped);
  request.standard_input = Bytes{"url = \"" + url + "\"\n"};
}

HelperJob secrets_job(const LayerWork& work, const std::vector<dockerfile::SecretMount>& secrets,
                      const dockerfile::Variables& values) {
  json::array files;
  for (const dockerfile::SecretMount& secret : secrets) {
    json::object file{{"mode", secret.mode}, {"uid", secret.uid}, {"gid", secret.gid}};
    put_bytes(file, values.at(secret.id));
    files.push_back(std::move(file));
  }
  HelperJob job = work.job("secrets", {{"keeps_owners", work.identity.has_range()}});
  job.request.standard_input = Bytes{json_text(files)};
  return job;
}

SandboxSpec::Attachment mount_of_secret(std::shared_ptr<const SandboxFiles> files, size_t number,
                                        const std::string& to) {
  return {.field = "a secret's mount",
          .from = formatted("{}/{}", workspace_path, number),
          .to = to,
          .owner = std::move(files),
          .folder = false};
}

// The path is a name at the top of a layer that the layer tool has made, and no link.
SandboxSpec::Attachment mount_of_tree(const Tree& tree, const dockerfile::TreeMount& mount) {
  SandboxSpec::Attachment attachment = attachment_of(tree, "the mount at " + quote(mount.to), mount.to);
  if (!mount.path.empty()) attachment.from += "/" + mount.path;
  if (mount.is_writable) attachment.kind = wire::Mount::Kind::overlay;
  attachment.is_cache = mount.is_writable;  // So that its folder keeps its mode.
  return attachment;
}

}  // namespace entomb
