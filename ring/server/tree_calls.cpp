#include "ring/server/tree_calls.hpp"

namespace entomb {
namespace {

TreeStore::Name tree_named_in(const Message::Params& params, const Authority& authority) {
  const bool is_image = params.method == Method::images || params.method == Method::remove_image;
  return {authority.principal(), is_image ? TreeStore::Kind::image : TreeStore::Kind::cache, params.name};
}

}  // namespace

json::array to_json(const std::vector<TreeStore::Listed>& trees) {
  json::array list;
  for (const TreeStore::Listed& tree : trees) {
    list.push_back(json::object{{"name", tree.name},
                                {"digest", tree.digest},
                                {"source", or_null(tree.source)},
                                {"bytes", tree.size.bytes},
                                {"used_ns", tree.used_ns}});
  }
  return list;
}

void list_trees(Supervisor& supervisor, const CallPtr& call, const Authority& authority,
                const Message::Params& params) {
  const auto list = [&store = supervisor.trees().store(),
                     name = tree_named_in(params, authority)]() -> Result<std::string> {
    ENTOMB_LET(const auto trees, store.list(name.principal, name.kind));
    return json_text(to_json(trees));
  };
  const auto answer = [call](const Result<std::string>& text) {
    text ? call->answer(text.value()) : call->fail(text.error());
  };
  supervisor.workers().run(list, answer, call->lane());
}

void remove_tree_by_name(Supervisor& supervisor, JobBook& book, const CallPtr& call, const Authority& authority,
                         const Message::Params& params) {
  const TreeStore::Name name = tree_named_in(params, authority);
  const auto answer = [&book, call, name](const Result<>& removed) {
    const std::string what = name.kind == TreeStore::Kind::image ? "the image " : "the cache ";
    if (removed) book.trail().note({"removed", call->caller, name.principal, "", "", what + name.text});
    call->conclude(removed);
  };
  supervisor.workers().run([&store = supervisor.trees().store(), name] { return store.remove(name); }, answer,
                           call->lane());
}

}  // namespace entomb
