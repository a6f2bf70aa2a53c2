#include "tests/combinations/trial.hpp"

#include <atomic>
#include <cstdio>

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "tests/combinations/requests.hpp"

namespace entomb::test::combinations {
namespace {

bool contains_match(const std::string& text, const std::string& pattern) {
  return ::testing::Value(text, ::testing::ContainsRegex(pattern));
}

// A string as it is, anything else as JSON, and nothing as the empty string.
std::string text_at(const json::value& value, std::string_view pointer) {
  json::error_code error;
  const json::value* found = value.find_pointer(pointer, error);
  if (found == nullptr || found->is_null()) return "";
  return found->is_string() ? std::string(found->get_string()) : json_text(*found);
}

// "exited 0", "wall_limit" or "exited 0 collect_failed".
std::string ending_in(const json::value& result) {
  std::string ending = text_at(result, "/verdict");
  for (const char* pointer : {"/exit_code", "/error/code"}) {
    if (const std::string part = text_at(result, pointer); !part.empty()) ending += " " + part;
  }
  return ending;
}

std::string output_on_host(const std::string& command) {
  std::string output(4096, '\0');
  FILE* const pipe = ::popen(command.c_str(), "re");  // NOLINT(cert-env33-c): the command is from entries.toml.
  require(pipe != nullptr, "popen");
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  ::pclose(pipe);
  return output;
}

// Sends one run's requests, and compares the outcome with its entries.
class Trial {
 public:
  Trial(const Combination& combination, const Line& server, const Run::Setting& setting)
      : combination_(combination), server_(server), finale_(setting.finale), run_(combination, setting) {
    for (const auto& [item, entry] : run_.entries) {
      if (entry.contains("outside")) output_on_host(text_in(table_in(entry, "outside"), "before"));
    }
    result_ = is_sandbox() ? use_sandbox() : call("run", {{"request", run_.request}});
    // A terminal shows both streams, as stdout.
    if (combination.has(Side::own, "terminal") && process_of(Side::own).as_object().contains("stdout")) {
      json::object& result = process_of(Side::own).as_object();
      result["stderr"] = json::value(result.at("stdout"));
    }
  }

  // A limit that the finale had shortened passed before the probes were done.
  bool was_cut_short() {
    return finale_ && run_.finale.contains("within") && report_of(finale_->side).find("ready\n") == std::string::npos;
  }

  std::string faults() {
    if (const auto causes = combination_.causes_of_refusal(); !causes.empty()) {
      check_refusal(causes);
    } else if (check_endings()) {
      for (const auto& [item, entry] : run_.entries) check_effect(item, entry);
      if (finale_) check_finale(*finale_);
    }
    if (faults_.empty()) return "";
    return formatted("{}{}\n{}  request: {}\n  command: {}\n  result: {}\n", combination_.name(),
                     finale_ ? ", ended by " + finale_->name() : "", faults_, json_text(run_.request),
                     json_text(run_.command), json_text(result_).substr(0, 6000));
  }

 private:
  [[nodiscard]] bool is_sandbox() const { return combination_.kind == RequestKind::sandbox; }

  // The call's result. An error is given the form of a refused job's result.
  json::value call(const std::string& method, json::object params) {
    if (combination_.has(Side::own, "principal") && !params.contains("request")) params["as"] = "team";
    server_.call(1, method, json_text(params));
    const json::value answer = parse_json(server_.next_text()).value();
    if (answer.as_object().contains("result")) return answer.at("result");
    const json::object error{{"code", text_at(answer, "/error/data/code")},
                             {"message", text_at(answer, "/error/message")}};
    return json::object{{"verdict", "refused"}, {"error", error}};
  }

  // Returns the sandbox's result, with its command's as `command`.
  json::value use_sandbox() {
    const json::value opened = call("open", {{"request", run_.request}});
    json::value result = opened;
    json::value command = opened;
    if (text_at(opened, "/state") == "open") {
      command = call("exec", {{"id", opened.at("id")}, {"request", run_.command}});
      result = call(run_.finale.contains("closes") ? "wait" : "close", {{"id", opened.at("id")}});
    }
    result.as_object()["command"] = std::move(command);
    return result;
  }

  // The result of what ran this side's script.
  json::value& process_of(Side side) {
    if (side == Side::partner) return result_.as_object()["partner"];
    return is_sandbox() ? result_.at("command") : result_;
  }

  // The result in which the field's effect shows.
  const json::value& result_of(Item item) {
    const bool is_the_sandboxs =
        combination_.gives_to_open(item) && item.field->scope != RequestField::Scope::inherited;
    return is_the_sandboxs ? result_ : process_of(item.side);
  }

  std::string report_of(Side side) {
    std::string report = "\n" + text_at(process_of(side), "/stderr/text");
    std::erase(report, '\r');
    return report;
  }

  bool expect(const std::string& what, const std::string& text, const std::string& pattern) {
    if (contains_match(text, pattern)) return true;
    faults_ += formatted("  {}: {} does not match {}\n", what, quote(text), quote(pattern));
    return false;
  }

  void check_refusal(const std::vector<std::string>& causes) {
    const json::value& result = process_of(Side::own);
    std::vector<std::string> names;
    names.reserve(causes.size());
    for (const std::string& path : causes) names.emplace_back(request_field(path).name());
    // What only the host can show is found as the partner is set up. Its job then fails before it starts.
    const bool is_partners = text_at(result, "/error/code") == "partner_failed";
    expect("the ending", ending_in(is_partners ? process_of(Side::partner) : result), "^refused ");
    expect("the refusal", text_at(result, "/error/message"), join(names, "|"));
    for (const char* pointer : {"/started_ns", "/partner/started_ns"}) expect(pointer, text_at(result, pointer), "^$");
  }

  [[nodiscard]] std::string due_ending(Side side) const {
    const bool has_finale = finale_ && (finale_->side == Side::partner) == (side == Side::partner);
    return has_finale ? text_in(run_.finale, "ends", "exited 0") : "exited 0";
  }
  [[nodiscard]] std::string due_closing() const { return text_in(run_.finale, "closes", "exited 0"); }

  bool check_endings() {
    expect("the ending", ending_in(process_of(Side::own)), "^(" + due_ending(Side::own) + ")$");
    if (is_sandbox()) expect("the sandbox's ending", ending_in(result_), "^" + due_closing() + "$");
    if (combination_.has(Side::own, "partner"))
      expect("the partner's ending", ending_in(process_of(Side::partner)), "^" + due_ending(Side::partner) + "$");
    return faults_.empty();
  }

  void check_effect(Item item, const json::object& entry) {
    if (entry.contains("probe")) expect(item.name(), printed_by(item), "^(" + text_in(entry, "prints") + ")$");
    check_result(item, entry);
    if (!run_.finale.contains("crowds_out")) check_artifacts(item, table_in(entry, "artifacts"));
    if (entry.contains("stored")) check_stored(item, table_in(entry, "stored"));
    if (const json::object outside = table_in(entry, "outside"); !outside.empty())
      expect(item.name(), output_on_host(text_in(outside, "after")), text_in(outside, "prints"));
    if (entry.contains("repeats")) {
      const json::value again = call(is_sandbox() ? "open" : "run", {{"request", run_.request}});
      expect(item.name() + ", sent again", text_at(again, "/id"), "^" + text_at(result_, "/id") + "$");
    }
  }

  void check_finale(Item item) {
    if (run_.finale.contains("prints")) expect(item.name(), report_of(item.side), text_in(run_.finale, "prints"));
    check_result(item, run_.finale);
  }

  void check_result(Item item, const json::object& checks) {
    const auto check = [&](const json::value& result, const json::object& patterns) {
      for (const auto& [pointer, pattern] : patterns)
        expect(formatted("{} {}", item.name(), std::string(pointer)), text_at(result, pointer),
               pattern.as_string().c_str());
    };
    check(result_of(item), table_in(checks, "result"));
    check(result_, table_in(checks, "job_result"));
  }

  void check_artifacts(Item item, const json::object& patterns) {
    for (const auto& [name, pattern] : patterns) {
      const std::string path = (item.side == Side::partner ? "partner/" : "") + std::string(name);
      const json::value read = call("read", {{"id", result_.at("id")}, {"artifact", path}});
      expect("the artifact " + path, from_base64(text_at(read, "/base64")).value_or(""), pattern.as_string().c_str());
    }
  }

  std::string printed_by(Item item) {
    const std::string report = report_of(item.side);
    const std::string label = "\n" + item.name() + "=";
    const size_t at = report.find(label);
    if (at == std::string::npos) return "(no report)";
    const size_t start = at + label.size();
    return report.substr(start, report.find('\n', start) - start);
  }

  void check_stored(Item item, const json::object& stored) {
    json::object request = table_in(stored, "request");
    request["principal"] = result_.at("principal");
    const json::value later = call("run", {{"request", request}});
    const json::object removal = table_in(stored, "remove");
    const json::value removed = call(text_in(removal, "method"), {{"name", removal.at("name")}});
    if ((is_sandbox() ? due_closing() : due_ending(item.side)) == "exited 0") {
      expect(item.name() + ", in a later job", text_at(later, "/stdout/text"), text_in(stored, "prints"));
      return;
    }
    expect(item.name() + ", after a failure", text_at(removed, "/error/code"), "not_found");
    expect(item.name() + " /warnings", text_at(result_of(item), "/warnings"), text_in(removal, "name"));
  }

  const Combination& combination_;
  const Line& server_;
  std::optional<Item> finale_;
  Run run_;
  json::value result_;
  std::string faults_;
};

std::string try_finale(const Combination& combination, const Line& server, Run::Setting setting) {
  constexpr double most_patience = 64;
  while (true) {
    Trial trial(combination, server, setting);
    if (!trial.was_cut_short() || setting.patience >= most_patience) return trial.faults();
    setting.patience *= 4;
  }
}

}  // namespace

std::string try_combination(const Combination& combination, const Line& server, const std::string& folder) {
  static std::atomic<uint64_t> sets = 0;
  Run::Setting setting{folder, ++sets};
  std::string faults = Trial(combination, server, setting).faults();
  if (!combination.causes_of_refusal().empty()) return faults;
  for (const Item item : combination.items) {
    if (!faults.empty() || table_in(combination.entry(item), "finale").empty()) continue;
    setting.finale = item;
    faults = try_finale(combination, server, setting);
  }
  return faults;
}

}  // namespace entomb::test::combinations
