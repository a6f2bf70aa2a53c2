#pragma once

#include "ring/server/call.hpp"
#include "ring/server/job_book.hpp"
#include "ring/server/message.hpp"

// The methods on a principal's own images and caches.
namespace entomb {

void list_trees(Supervisor& supervisor, const CallPtr& call, const Authority& authority, const Message::Params& params);
void remove_tree_by_name(Supervisor& supervisor, JobBook& book, const CallPtr& call, const Authority& authority,
                         const Message::Params& params);

json::array to_json(const std::vector<TreeStore::Listed>& trees);

}  // namespace entomb
