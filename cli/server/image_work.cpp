#include "cli/server/image_work.hpp"

#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/loop/signals.hpp"
#include "ring/supervisor/supervisor.hpp"
#include "sandbox/image/image_json.hpp"

namespace entomb::cli {
namespace {

using ImageAnswer = std::optional<json::value>;

// Leaving the program ends the work.
Result<ImageAnswer> ask_server(const Arguments& arguments, const ImageWork& work) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  bool is_interrupted = false;
  ENTOMB_LET(const auto signals, Signals::watch_interrupts(*session.loop, [&](int) { is_interrupted = true; }));
  session.client->on_output = [&](Stream, std::string_view bytes, uint64_t) { work.on_output(bytes); };
  std::optional<Result<json::value>> answer;
  ENTOMB_LET(const std::string params, session.client->encode(work.params));
  session.client->send(work.method, params, [&](Result<json::value> given) { answer = std::move(given); });
  session.loop->run_until([&] { return answer || is_interrupted; });
  if (!answer) return ImageAnswer();
  ENTOMB_LET(json::value image, std::move(*answer));
  return ImageAnswer(std::move(image));
}

Result<ImageAnswer> do_alone(const Arguments& arguments, const ImageWork& work) {
  ENTOMB_LET(SupervisorOptions options, supervisor_options(arguments));
  options.build_ahead = false;
  ENTOMB_LET(const auto loop, Loop::create());
  ENTOMB_LET(const auto supervisor, Supervisor::create(*loop, options));
  bool is_interrupted = false;
  ENTOMB_LET(const auto signals, Signals::watch_interrupts(*loop, [&](int) { is_interrupted = true; }));

  const Request& request = work.given.request;
  Trees::Client client{.request = std::make_shared<const Request>(request), .on_output = work.on_output};
  client.permit.helpers.wall = work.given.has("limits.wall") ? request.limits.wall.get() : std::chrono::hours(1);
  std::optional<Result<Trees::Stored>> outcome;
  Ticket ticket =
      work.start(supervisor->trees(), std::move(client), [&](Result<Trees::Stored> end) { outcome = std::move(end); });
  loop->run_until([&] { return outcome || is_interrupted; });
  ticket.reset();
  loop->run_until([&] { return supervisor->is_idle(); });
  if (!outcome) return ImageAnswer();
  ENTOMB_LET(const Trees::Stored stored, std::move(*outcome));
  return ImageAnswer(to_json(work.name, *stored.tree, stored.warnings));
}

}  // namespace

Result<ImageAnswer> do_image_work(const Arguments& arguments, const ImageWork& work) {
  return uses_server(arguments) ? ask_server(arguments, work) : do_alone(arguments, work);
}

std::string owner_of_trees(const Arguments& arguments) {
  return arguments.last("--principal").value_or(arguments.last("--as").value_or(""));
}

json::object with_owner(const Arguments& arguments, json::object params) {
  if (const auto principal = arguments.last("--principal")) params["principal"] = *principal;
  return params;
}

Result<> tell_of_stored(const Arguments& arguments, const json::value& image) {
  std::optional<Error> ignored;
  for (const Field& warning : Field(image, ignored)["warnings"].items()) say("warning: " + printable(warning.text()));
  return print(arguments.has("--json") ? json_line(image)
                                       : formatted("{} {}\n", cell(image, "name"), cell(image, "digest")));
}

}  // namespace entomb::cli
