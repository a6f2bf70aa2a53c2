#include "tests/combinations/requests.hpp"

#include <sched.h>

#include <atomic>

#include "core/base/format.hpp"
#include "core/job/request_json.hpp"

namespace entomb::test::combinations {
namespace {

// A job reports on stderr, since several fields take its stdout away. Bash reaches the proxy itself, as curl costs
// more.
constexpr const char* prelude = R"(exec 3>&1
ready() { echo ready >&2; }
connect() { eval "exec $1<>/dev/tcp/127.0.0.1/888"; }
fetch() { connect 4; printf 'GET http://www.example.org/%s HTTP/1.0\r\n\r\n' "$1" >&4; tail -n 1 <&4; }
)";

using Placeholders = std::map<std::string, std::string>;

void fill(json::value& value, const Placeholders& words) {
  if (value.is_array()) {
    for (json::value& item : value.get_array()) fill(item, words);
  } else if (value.is_object()) {
    for (auto& member : value.get_object()) fill(member.value(), words);
  } else if (value.is_string() && value.get_string().find('@') != json::string::npos) {
    std::string text(value.get_string());
    for (const auto& [name, word] : words) {
      for (size_t at = 0; (at = text.find(name, at)) != std::string::npos; at += word.size())
        text.replace(at, name.size(), word);
    }
    value = text;
  }
}

json::object filled(json::value object, const Placeholders& words) {
  fill(object, words);
  return std::move(object.as_object());
}

Placeholders placeholders_for(const Run::Setting& setting, const std::string& artifact_folder) {
  static std::atomic<uint64_t> jobs = 0;
  static const int core = ::sched_getcpu();
  Placeholders words{{"@here@", setting.folder},
                     {"@folder@", artifact_folder},
                     {"@set@", std::to_string(setting.set)},
                     {"@n@", std::to_string(++jobs)},
                     {"@core@", std::to_string(core)}};
  for (const auto& [name, word] : entries_file().at("words").as_object())
    words["@" + std::string(name) + "@"] = word.as_string();
  return words;
}

void put_over(json::object upper, json::object& request) {
  merge_under(upper, request);
  request = std::move(upper);
}

json::object fragment_of(const RequestField& field, const json::object& entry) {
  json::object fragment = table_in(entry, "with");
  place_of(field, fragment) = entry.at("value");
  return fragment;
}

json::object with_script(json::object request, const std::string& script) {
  if (!request.contains("argv") && !request.contains("verb")) request["argv"] = {"bash", "-c", "@script@"};
  return filled(std::move(request), {{"@script@", prelude + script + "true"}});
}

// A sandbox's commands have its principal, and run a verb if it was opened with one.
void share_with_command(json::object& sandbox, json::object& command) {
  for (const char* name : {"verb", "principal"}) {
    if (sandbox.contains(name)) command[name] = sandbox.at(name);
  }
  if (!sandbox.contains("params")) return;
  put_over({{"params", sandbox.at("params")}}, command);
  sandbox.erase("params");
}

}  // namespace

Run::Run(const Combination& combination, const Setting& setting) {
  const Placeholders own_words = placeholders_for(setting, "");
  const Placeholders partner_words = placeholders_for(setting, "partner/");
  json::object partner;
  std::string script;
  std::string partner_script = "read -r line; echo $line pong\n";
  const auto request_of = [&](Item item) -> json::object& {
    if (item.side == Side::partner) return partner;
    return combination.kind == RequestKind::job || combination.gives_to_open(item) ? request : command;
  };
  const auto script_of = [&](Item item) -> std::string& {
    return item.side == Side::partner ? partner_script : script;
  };

  for (const Item item : combination.items) {
    const json::object& entry = entries[item] =
        filled(combination.entry(item), item.side == Side::partner ? partner_words : own_words);
    put_over(fragment_of(*item.field, entry), request_of(item));
    if (entry.contains("probe"))
      script_of(item) += formatted("echo \"{}=$({{ {}; }} 2>&1)\" >&2\n", item.name(), text_in(entry, "probe"));
  }
  if (setting.finale) {
    finale = table_in(entries.at(*setting.finale), "finale");
    script_of(*setting.finale) += text_in(finale, "script") + "\n";
    for (const auto& [limit, seconds] : table_in(finale, "within"))
      put_over({{"limits", {{limit, seconds.as_double() * setting.patience}}}}, request_of(*setting.finale));
  }

  if (combination.kind == RequestKind::sandbox) {
    share_with_command(request, command);
    command = with_script(command, script);
  } else {
    request = with_script(request, script);
  }
  if (request.contains("partner")) request["partner"] = with_script(partner, partner_script);
}

}  // namespace entomb::test::combinations
