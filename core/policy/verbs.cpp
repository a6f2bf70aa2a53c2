#include "core/policy/verbs.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::string_view verbs_entry = "the verb's entry in the policy";

bool accepts(const Verb& verb, std::string_view word) {
  const auto lists = [&](std::string_view item) { return std::ranges::count(verb.accepts, item) > 0; };
  return lists(word) || (word.starts_with("env.") && lists("env"));
}

Error not_accepted(const Principal& principal, const std::string& verb, std::string_view what, std::string_view field) {
  return make_error(ErrorCode::denied, "the verb {} does not accept {} from {}", quote(verb), quote(what),
                    quote(principal.name()))
      .with_field(field);
}

Result<> check_field_accepted(const Principal& principal, const RequestField& field, const Request& asked) {
  if (field.with_verb == RequestField::WithVerb::caller) return success();
  if (field.with_verb == RequestField::WithVerb::verb)
    return not_accepted(principal, asked.verb, field.top(), field.path)
        .with_fix(formatted("only {} can set it", verbs_entry));
  // The verb's image is for its command, and not for its caller.
  const auto is_absolute = [](const std::string& pattern) { return pattern.starts_with('/'); };
  if (field.path == "collect" && std::ranges::any_of(asked.collect, is_absolute))
    return not_accepted(principal, asked.verb, "an absolute path", field.path)
        .with_fix(formatted("only {} can collect one", verbs_entry));
  if (field.path != "env") return check_accepts(principal, asked.verb, accepted_as(field), field.path);
  for (const auto& [name, value] : asked.env) ENTOMB_TRY(check_accepts(principal, asked.verb, "env." + name, "env"));
  return success();
}

Result<> check_argument(const Principal& principal, const std::string& name, const Verb::Parameter& parameter,
                        const std::string& argument) {
  const std::vector<std::string>& choices = parameter.choices;
  if (choices.empty() ? !argument.starts_with('-') : matches_any(choices, argument)) return success();
  const Error denial = make_error(ErrorCode::denied, "{} may not give {}", quote(principal.name()), quote(argument))
                           .with_field("params." + name);
  if (choices.empty()) return denial.with_fix("it may begin with '-' only if the parameter has `choices`");
  return denial.with_fix(
      formatted("it must match {}, or else {}", join(choices, " or "),
                advise_item({"the parameter in the policy", "choices", true}, literal_glob(argument))));
}

Result<> fill_parameters(const Principal& principal, const Verb& verb, Request& request) {
  for (const auto& [name, value] : request.params) {
    if (verb.params.contains(name)) continue;
    return not_accepted(principal, request.verb, name, "params").with_fix("it has no parameter of that name");
  }
  for (std::string& argument : request.argv) {
    const auto declared =
        std::ranges::find_if(verb.params, [&](const auto& entry) { return argument == "{" + entry.first + "}"; });
    if (declared == verb.params.end()) continue;
    const auto& [name, parameter] = *declared;
    if (const auto given = request.params.find(name); given != request.params.end()) {
      ENTOMB_TRY(check_argument(principal, name, parameter, given->second));
      argument = given->second;
    } else if (parameter.otherwise) {
      argument = *parameter.otherwise;
    } else {
      return invalid_field("params." + name, "is required");
    }
  }
  return success();
}

Error misfit(const Principal& principal, const std::string& verb, std::string_view field, std::string_view cause) {
  return make_error(ErrorCode::denied, "{} may not run the verb {} here: {}", quote(principal.name()), quote(verb),
                    cause)
      .with_field(field)
      .with_fix("open a sandbox with that verb");
}

}  // namespace

Result<> check_accepts(const Principal& principal, const std::string& verb, std::string_view word,
                       std::string_view field) {
  const Verb& entry = principal.verb(verb);
  if (accepts(entry, word)) return success();
  return not_accepted(principal, verb, word, field)
      .with_fix(advise_item({verbs_entry, "accepts", !entry.accepts.empty()}, word));
}

Result<GivenRequest> apply_verb(const Principal& principal, const GivenRequest& asked, RequestKind kind) {
  const Verb& verb = principal.verb(asked.request.verb);
  GivenRequest whole{.given = asked.given};
  for (const RequestField& field : request_fields()) {
    if (asked.has(field)) ENTOMB_TRY(check_field_accepted(principal, field, asked.request));
    // A verb's deadline is for its command, and not for the life of a sandbox that is opened with it.
    const bool applies = field.belongs_to(kind) && !(kind == RequestKind::sandbox && field.path == "limits.wall");
    if (!verb.fields.has(field) || !applies) continue;
    field.member.put_over(verb.fields.request, whole.request);
    whole.mark(field);
  }
  whole.request = asked.over(std::move(whole.request));
  ENTOMB_TRY(fill_parameters(principal, verb, whole.request));
  return whole;
}

Result<> check_verb_fits(const Principal& principal, const std::string& verb, const Verb* opened_with) {
  const Verb& entry = principal.verb(verb);
  const Request none;
  const Request& present = opened_with != nullptr ? opened_with->fields.request : none;
  for (const RequestField& field : request_fields()) {
    if (field.needs.among_verbs == FieldNeeds::AmongVerbs::may_differ || !field.belongs_to(RequestKind::sandbox))
      continue;
    if (field.member.write(entry.fields.request) == field.member.write(present)) continue;
    return misfit(principal, verb, field.path, formatted("it and this sandbox differ in their {}", field.top()));
  }
  if (opened_with == nullptr) return success();
  // What the first verb accepted is in the sandbox now, unless it was only for one command.
  for (const std::string& word : opened_with->accepts) {
    if (word == "stdin" || accepts(entry, word)) continue;
    return misfit(principal, verb, word, formatted("it does not accept {}, which this sandbox may have", quote(word)));
  }
  return success();
}

}  // namespace entomb
