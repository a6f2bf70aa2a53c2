#pragma once

#include "core/job/host_access.hpp"
#include "core/job/request.hpp"
#include "core/store/tree_store.hpp"
#include "core/text/json.hpp"

// How callers are told of stored images and caches.
namespace entomb {

json::array to_json(const std::vector<TreeStore::Listed>& trees);
// For one that has just been stored.
json::object to_json(const std::string& name, const Tree& image, const std::vector<std::string>& warnings);

// Blocks. All that is known of the stored image that a job with this request would run on.
Result<json::value> inspect_image(const Request& request, TreeStore& store, const HostAccess& access);

}  // namespace entomb
