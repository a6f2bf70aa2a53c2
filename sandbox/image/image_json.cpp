#include "sandbox/image/image_json.hpp"

#include <boost/json/value_from.hpp>

#include "sandbox/image/job_trees.hpp"

namespace entomb {

json::array to_json(const std::vector<TreeStore::Listed>& trees) {
  json::array list;
  for (const TreeStore::Listed& tree : trees) {
    list.push_back(json::object{{"name", tree.name},
                                {"digest", tree.digest},
                                {"source", or_null(tree.source)},
                                {"bytes", tree.size.bytes},
                                {"used_ns", tree.used_ns},
                                {"principal", or_null(tree.principal)}});
  }
  return list;
}

json::object to_json(const std::string& name, const Tree& image, const std::vector<std::string>& warnings) {
  return {{"name", name}, {"digest", image.digest}, {"warnings", json::value_from(warnings)}};
}

Result<json::value> inspect_image(const Request& request, TreeStore& store, const HostAccess& access) {
  ENTOMB_LET(const HeldTree image, find_named(request, store, access));
  ENTOMB_LET(json::value config, parse_json(image->config.text));
  json::array layers;
  for (const Layer& layer : image->layers)
    layers.push_back(json::object{{"id", layer.id}, {"bytes", layer.size.bytes}});
  return json::value(json::object{{"name", request.image},
                                  {"digest", image->digest},
                                  {"source", or_null(image->source)},
                                  {"bytes", image->size().bytes},
                                  {"on_host", image->is_on_host},
                                  {"layers", std::move(layers)},
                                  {"config", std::move(config)}});
}

}  // namespace entomb
