#include "sandbox/image/layer_jobs.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/helper/script_job.hpp"

namespace entomb {

HelperJob LayerWork::job(const char* task, const json::object& order) const {
  HelperJob job = helper_for(parent, limits, {"entomb-layers", task, json_text(order)});
  job.request.user = "root";
  job.request.waive.erase(Control::users);
  // In a build with sanitizers, their check for leaks would need to trace it.
  job.request.env = {{"ASAN_OPTIONS", "detect_leaks=0"}};
  return job;
}

HelperJob LayerWork::job(const char* task, json::object order, const std::string& draft, Size most) const {
  order["most"] = most.bytes;
  order["keeps_owners"] = identity.has_range();
  HelperJob writer = job(task, order);
  writer.attachments.push_back({"the store", draft, "/draft", wire::Mount::Kind::writable, std::nullopt});
  return writer;
}

SandboxSpec::Attachment attachment_of(const Tree& tree, std::string field, std::string to, size_t count) {
  count = std::min(count, tree.layers.size());
  SandboxSpec::Attachment attachment{.field = std::move(field), .to = std::move(to), .use = std::nullopt};
  attachment.from = count == 1 ? tree.root_of(tree.layers[0]) : tree.folder;
  for (size_t i = count; count > 1 && i-- > 0;) attachment.layers += tree.layers[i].id + (i > 0 ? "/root:" : "/root");
  return attachment;
}

Error failure_of(const JobResult& helper, const HelperAnswer& answer) {
  if (helper.error) return *helper.error;
  for (const char* limit : {"memory", "pids", "wall"}) {
    if (helper.hit(limit)) return make_error(ErrorCode::system, "Entomb's helper reached its own {} limit", limit);
  }
  if (!answer.error()) return make_error(ErrorCode::system, "Entomb's helper ended as {}", ending_of(helper));
  for (const ErrorCode code : {ErrorCode::too_large, ErrorCode::store_full}) {
    if (answer.value("code") == name_of(code)) return answer.error()->with_code(code);
  }
  return *answer.error();
}

Result<std::vector<Layer>> layers_in(const HelperAnswer& answer, const JobIdentity& identity) {
  std::vector<Layer> layers;
  for (const std::string& line : answer.values("layer")) {
    const std::vector<std::string> words = split(line, ' ');
    if (words.size() < 2) return make_error(ErrorCode::system, "Entomb's helper has given a bad answer");
    ENTOMB_LET(const uint64_t bytes, parse_count(words[0]));
    layers.push_back({"", words.size() > 2 ? words[2] : "", Size{bytes}, words[1] == "1" ? identity.first_uid : 0});
  }
  return layers;
}

HelperJob export_job(const LayerWork& work, const HeldTree& image, const std::string& tag) {
  HelperJob job = work.job("export", {{"root", "/image"}, {"tag", tag}});
  job.request.standard_input = Bytes{image->config.text};
  job.request.limits.output = kibibytes(16);
  job.attachments = {attachment_of(*image, "image", "/image")};
  job.in_use = image;
  return job;
}

}  // namespace entomb
