#include "core/policy/verbs.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

Result<> fill_parameters(const Verb& verb, Request& request) {
  for (std::string& argument : request.argv) {
    const auto declared =
        std::ranges::find_if(verb.params, [&](const auto& entry) { return argument == "{" + entry.first + "}"; });
    if (declared == verb.params.end()) continue;
    const auto& [name, parameter] = *declared;
    const auto given = request.params.find(name);
    if (given == request.params.end()) {
      if (!parameter.otherwise) return make_error(ErrorCode::invalid_request, "params.{}: is required", name);
      argument = *parameter.otherwise;
      continue;
    }
    argument = given->second;
    if (parameter.choices.empty() ? argument.starts_with('-') : !matches_any(parameter.choices, argument)) {
      return make_error(ErrorCode::denied, "params.{}: must {}", name,
                        parameter.choices.empty() ? "not begin with '-'" : "match " + join(parameter.choices, " or "));
    }
  }
  return success();
}

bool takes(const Verb& verb, const RequestField& field, const Request& request) {
  if (field.with_verb == RequestField::WithVerb::caller || accepts(verb, accepted_as(field))) return true;
  const auto takes_variable = [&](const auto& variable) { return accepts(verb, "env." + variable.first); };
  return field.path == "env" && std::ranges::all_of(request.env, takes_variable);
}

}  // namespace

bool accepts(const Verb& verb, std::string_view word) { return std::ranges::count(verb.accepts, word) > 0; }

Result<> check_accepted(const GivenRequest& asked, const Verb& verb, std::string_view whose) {
  for (const RequestField& field : request_fields()) {
    if (asked.has(field) && !takes(verb, field, asked.request))
      return make_error(ErrorCode::denied, "{} does not accept the caller's {}", whose, field.top());
  }
  for (const auto& [name, value] : asked.request.params) {
    if (!verb.params.contains(name)) return make_error(ErrorCode::denied, "{} has no parameter {}", whose, quote(name));
  }
  return success();
}

Result<GivenRequest> apply_verb(const GivenRequest& asked, RequestKind kind, const Verb& verb) {
  ENTOMB_TRY(check_accepted(asked, verb, "the verb " + quote(asked.request.verb)));
  GivenRequest whole{.given = asked.given};
  for (const RequestField& field : request_fields()) {
    // A verb's deadline is for its command, and not for the life of a sandbox that is opened with it.
    const bool applies = field.belongs_to(kind) && !(kind == RequestKind::sandbox && field.path == "limits.wall");
    if (!verb.fields.has(field) || !applies) continue;
    field.member.put_over(verb.fields.request, whole.request);
    whole.mark(field);
  }
  whole.request = asked.over(std::move(whole.request));
  ENTOMB_TRY(fill_parameters(verb, whole.request));
  return whole;
}

Result<> check_verb_fits(const std::string& name, const Verb& verb, const Verb* opened_with) {
  const Request none;
  const Request& present = opened_with != nullptr ? opened_with->fields.request : none;
  for (const RequestField& field : request_fields()) {
    const bool is_privilege = field.bound == RequestField::Bound::host_paths || field.top() == "network" ||
                              field.path == "env" || field.path == "waive" || field.path == "image" ||
                              field.path == "user" || field.path == "caches";
    if (!is_privilege || field.member.write(verb.fields.request) == field.member.write(present)) continue;
    return make_error(ErrorCode::denied, "the verb {} and this sandbox differ in their {}", quote(name), field.top())
        .with_fix("open a sandbox with that verb");
  }
  if (opened_with == nullptr) return success();
  // What the first verb accepted is in the sandbox now, unless it was only for one command.
  for (const std::string& word : opened_with->accepts) {
    if (word == "stdin" || accepts(verb, word) || (word.starts_with("env.") && accepts(verb, "env"))) continue;
    return make_error(ErrorCode::denied, "the verb {} does not accept the caller's {}, which this sandbox may have",
                      quote(name), word)
        .with_fix("open a sandbox with that verb");
  }
  return success();
}

}  // namespace entomb
