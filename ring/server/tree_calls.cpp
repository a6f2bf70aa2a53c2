#include "ring/server/tree_calls.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"
#include "ring/server/protocol.hpp"
#include "sandbox/image/image_json.hpp"

namespace entomb {
namespace {

// What such a call counts for in the queue: about what it may have read before a slow client holds it back.
constexpr size_t bytes_of_image_work = size_t{1} << 20;

TreeStore::Name tree_named_in(const Message::Params& params, const Authority& authority) {
  const bool is_image = params.method == Method::images || params.method == Method::remove_image;
  return {authority.principal(), is_image ? TreeStore::Kind::image : TreeStore::Kind::cache, params.name};
}

Result<GivenRequest> request_for_pull(const Message::Params& params) {
  if (params.request_error) return *params.request_error;
  constexpr std::string_view for_pulls[] = {
      "image", "image_credential", "image_addresses", "limits.wall", "limits.traffic", "waive", "principal"};
  for (const RequestField& field : request_fields()) {
    if (params.request.has(field) && std::ranges::count(for_pulls, field.path) == 0)
      return invalid_field(field.path, "means nothing to a pull");
  }
  GivenRequest asked = params.request;
  ENTOMB_TRY(check_pull(asked.request));
  // Giving an image a name is what saving does.
  asked.request.save = params.name;
  if (!params.name.empty()) asked.mark(request_field("save"));
  return asked;
}

Result<Trees::Client> client_for(const Authority& authority, const Message::Params& params, const StoreOptions& store) {
  const bool is_pull = params.method == Method::pull;
  ENTOMB_LET(const GivenRequest asked, is_pull ? request_for_pull(params) : GivenRequest::from({.image = params.name}));
  ENTOMB_LET(Authority::Approved approved, authority.approve(asked));
  ENTOMB_TRY(validate(approved.request));
  if (!is_pull && ImageRef::parse(params.name).is_on_host())
    ENTOMB_TRY(approved.access.check_stored_image(params.name));
  Permit permit = permit_for(authority, approved, store);
  if (!permit.is_under_policy())
    permit.helpers.wall = asked.has("limits.wall") ? asked.request.limits.wall.get() : std::chrono::hours(1);
  permit.helpers_queue_as = Share{authority.principal()};
  if (const Grants* grants = authority.grants()) permit.helpers_queue_as->most_running = grants->max_jobs;
  return Trees::Client{std::make_shared<const Request>(std::move(approved.request)), std::move(permit)};
}

}  // namespace

void TreeCalls::answer_off_loop(const CallPtr& call, std::function<Result<json::value>()> work) {
  auto as_text = [work = std::move(work)]() -> Result<std::string> {
    ENTOMB_LET(const json::value value, work());
    return json_text(value);
  };
  const auto answer = [call](const Result<std::string>& text) {
    text ? call->answer(text.value()) : call->fail(text.error());
  };
  supervisor_.workers().run(std::move(as_text), answer, call->lane());
}

void TreeCalls::list(const CallPtr& call, const Authority& authority, const Message::Params& params) {
  const TreeStore::Name name = tree_named_in(params, authority);
  const bool with_operators = params.usable && !params.all && name.kind == TreeStore::Kind::image;
  const auto whose = params.all ? std::nullopt : std::optional(name.principal);
  answer_off_loop(
      call, [&store = supervisor_.trees().store(), name, with_operators, whose, authority]() -> Result<json::value> {
        const auto may_run = std::bind_front(&Authority::may_run_image, &authority);
        ENTOMB_LET(const auto trees,
                   with_operators ? store.list_usable(name.principal, may_run) : store.list(whose, name.kind));
        return json::value(to_json(trees));
      });
}

void TreeCalls::remove(const CallPtr& call, const Authority& authority, const Message::Params& params) {
  const TreeStore::Name name = tree_named_in(params, authority);
  const auto answer = [this, call, name](const Result<>& removed) {
    const std::string what = name.kind == TreeStore::Kind::image ? "the image " : "the cache ";
    if (removed) book_.trail().note({"removed", call->caller, name.principal, "", "", what + name.text});
    call->conclude(removed);
  };
  supervisor_.workers().run([&store = supervisor_.trees().store(), name] { return store.remove(name); }, answer,
                            call->lane());
}

// Beside the principal's own build steps, it removes nothing that anyone could still use. But the size may be of
// another's layers.
void TreeCalls::prune(const CallPtr& call, const Authority& authority) {
  if (intake_.check_trail(authority)) book_.trail().note({"pruned", call->caller, authority.principal()});
  const bool may_know_size = authority.grants() == nullptr;
  const auto whose =
      may_know_size && authority.principal().empty() ? std::nullopt : std::optional(authority.principal());
  answer_off_loop(call, [&store = supervisor_.trees().store(), may_know_size, whose]() -> Result<json::value> {
    ENTOMB_LET(const Size size, store.prune(whose));
    return json::value(json::object{{"bytes", may_know_size ? json::value(size.bytes) : json::value()}});
  });
}

void TreeCalls::use_image(const CallPtr& call, const Authority& authority, const Params& params) {
  auto place = intake_.take_place(authority, bytes_of_image_work);
  if (!place) return intake_.refuse(call, authority.principal(), place.error());
  call->park();
  const ImageCall work{call, params, random_hex(10), std::move(place.value())};
  const auto begin = [this, work, principal = authority.principal()](Result<Trees::Client> client) {
    if (!client) return intake_.refuse(work.call, principal, client.error());
    if (work.params->method == Method::inspect_image) {
      return answer_off_loop(work.call, [client = client.value(), &store = supervisor_.trees().store()] {
        return inspect_image(*client.request, store, client.permit.access);
      });
    }
    const bool is_pull = work.params->method == Method::pull;
    const std::string detail =
        quote(client.value().request->image) + (is_pull ? " as " + quote(work.params->name) : "");
    book_.trail().note({is_pull ? "pull" : "export", work.call->caller, principal, "", "", detail},
                       [this, work, is_pull, client = std::move(client.value())](const Result<>& noted) {
                         if (!noted) return work.call->fail(noted.error());
                         if (work.call->connection()) is_pull ? pull(work, client) : export_image(work, client);
                       });
  };
  supervisor_.workers().run(
      [authority, params, store = supervisor_.trees().store().options()] {
        return client_for(authority, *params, store);
      },
      begin, call->lane());
}

void TreeCalls::conclude(const ImageCall& work, const Result<Trees::Stored>& outcome) {
  const auto stored = in_field("image", ErrorCode::image_failed, outcome);
  if (stored) {
    work.call->answer(json_text(to_json(work.params->name, *stored.value().tree, stored.value().warnings)));
  } else {
    work.call->fail(stored.error());
  }
  if (const auto connection = work.call->connection()) {
    connection->streamed_jobs.erase(work.id);
    connection->image_work.erase(work.id);
  }
}

void TreeCalls::pull(const ImageCall& work, Trees::Client client) {
  if (work.params->name.empty()) work.params->name = client.request->image;
  client.on_output = [work](std::string_view bytes) {
    const auto connection = work.call->connection();
    if (connection && !connection->is_far_behind())
      work.call->notify("output", output_piece(work.id, Stream::err, bytes, 0));
  };
  work.call->connection()->image_work[work.id] =
      supervisor_.trees().pull(std::move(client), work.params->name, std::bind_front(conclude, work));
}

// Like a job that is streamed, it waits for a slow client.
void TreeCalls::export_image(const ImageCall& work, Trees::Client client) {
  client.on_output = [this, work](std::string_view bytes) {
    work.call->notify("output", {{"id", work.id}, {"stream", "stdout"}, {"base64", to_base64(bytes)}});
    const auto connection = work.call->connection();
    if (connection && connection->backlog() > Connection::slow_backlog)
      supervisor_.pause_output(work.id, Stream::out, true);
  };
  const auto connection = work.call->connection();
  connection->streamed_jobs.insert(work.id);
  connection->image_work[work.id] =
      supervisor_.trees().export_image(std::move(client), work.params->tag, work.id, std::bind_front(conclude, work));
}

}  // namespace entomb
