// The instructions that change only an image's configuration.

#include <algorithm>
#include <boost/json/value_from.hpp>
#include <charconv>

#include "core/base/accounts.hpp"
#include "core/dockerfile/stage.hpp"
#include "core/text/text.hpp"

namespace entomb::dockerfile {
namespace {

json::array as_list(const std::vector<std::string>& texts) { return json::value_from(texts).as_array(); }

// As Go writes one, such as 1m30s. It gives nanoseconds.
Result<int64_t> parse_period(std::string_view text) {
  constexpr std::pair<std::string_view, double> units[] = {{"ns", 1},  {"us", 1e3}, {"ms", 1e6},
                                                           {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  const Error bad = mistake("{} is no time of 1ms or more, such as 30s or 1m30s", quote(text));
  if (text == "0") return int64_t{0};
  double sum = text.empty() ? -1 : 0;
  while (!text.empty()) {
    double count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
    text = {end, text.end()};
    const auto* const unit = std::ranges::find_if(units, [&](const auto& one) { return text.starts_with(one.first); });
    if (error != std::errc() || unit == std::end(units) || count < 0) return bad;
    sum += count * unit->second;
    text.remove_prefix(unit->first.size());
  }
  const bool is_in_range = sum == 0 || (sum >= 1e6 && sum < 1e18);
  return is_in_range ? Result<int64_t>(static_cast<int64_t>(sum)) : bad;
}

class Setting {
 public:
  Setting(const Instruction& instruction, const Expander& expander, Stage& stage)
      : instruction_(instruction), expander_(expander), stage_(stage) {}

  Result<> apply() {
    const std::string& keyword = instruction_.keyword;
    if (keyword == "ENV" || keyword == "LABEL") return set_pairs();
    if (keyword == "CMD" || keyword == "ENTRYPOINT") return set_command();
    if (keyword == "EXPOSE") return expose();
    if (keyword == "VOLUME") return add_volumes();
    if (keyword == "HEALTHCHECK") return set_health_check();
    if (keyword == "ONBUILD") return add_trigger();
    if (keyword == "SHELL") return set_shell();
    if (keyword == "USER" || keyword == "STOPSIGNAL") return set_word(keyword == "USER" ? "User" : "StopSignal");
    require(keyword == "MAINTAINER", "an instruction has no meaning");
    stage_.document["author"] = instruction_.rest;
    return success();
  }

 private:
  json::object& object_at(const char* name) {
    json::value& member = stage_.settings[name];
    return member.is_object() ? member.get_object() : member.emplace_object();
  }

  Result<> set_pair(std::string_view written_name, std::string_view written_value) {
    ENTOMB_LET(const std::string name, expander_.word(written_name));
    ENTOMB_LET(const std::string value, expander_.word(written_value));
    const bool is_label = instruction_.keyword == "LABEL";
    if (name.empty() || (!is_label && name.find('=') != std::string::npos))
      return mistake("a name is empty or has an =");
    ENTOMB_TRY(expander_.allowance.spend(expander_.variables.size() + instruction_.words.size()));
    if (is_label) {
      object_at("Labels")[name] = value;
    } else {
      stage_.set_variable(name, value);
    }
    return success();
  }

  // In the older form, all that follows the name is its value.
  Result<> set_pairs() {
    const std::vector<std::string>& words = instruction_.words;
    if (words.size() > 1 && words[0].find('=') == std::string::npos)
      return set_pair(words[0], trim(std::string_view(instruction_.rest).substr(words[0].size())));
    for (const std::string_view word : words) {
      const size_t equals = word.find('=');
      if (equals == std::string_view::npos) return mistake("{} is not NAME=VALUE", quote(word));
      ENTOMB_TRY(set_pair(word.substr(0, equals), word.substr(equals + 1)));
    }
    return success();
  }

  Result<> set_command() {
    std::vector<std::string> argv = instruction_.is_list ? instruction_.words : stage_.shell();
    if (!instruction_.is_list) argv.push_back(instruction_.rest);
    const bool is_cmd = instruction_.keyword == "CMD";
    stage_.settings[is_cmd ? "Cmd" : "Entrypoint"] = as_list(argv);
    stage_.has_own_command |= is_cmd;
    if (!stage_.has_own_command) stage_.settings.erase("Cmd");
    return success();
  }

  Result<> set_shell() {
    if (!instruction_.is_list || instruction_.words.empty()) return mistake(R"(SHELL takes a list, as ["bash", "-c"])");
    stage_.settings["Shell"] = as_list(instruction_.words);
    return success();
  }

  Result<> set_word(const char* name) {
    if (instruction_.words.size() != 1) return mistake("{} takes one word", instruction_.keyword);
    ENTOMB_LET(stage_.settings[name], expander_.word(instruction_.rest));
    return success();
  }

  Result<> expose_range(std::string_view text) {
    std::string_view protocol = text;
    std::string_view last = take_until(protocol, '/');
    last.remove_prefix(last.rfind(':') + 1);  // Docker takes a host's port before it, and ignores that.
    const std::optional<uint32_t> from = parse_id(take_until(last, '-'));
    const std::optional<uint32_t> to = last.empty() ? from : parse_id(last);
    const std::string name = protocol.empty() ? "tcp" : in_lower_case(protocol);
    if (!from || !to || *from > *to || *to > 65535 || (name != "tcp" && name != "udp" && name != "sctp"))
      return mistake("{} is no port, such as 80, 53/udp or 8000-8010", quote(text));
    constexpr size_t cost_of_a_port = 256;
    ENTOMB_TRY(expander_.allowance.spend((*to - *from + 1) * cost_of_a_port));
    for (uint32_t port = *from; port <= *to; ++port)
      object_at("ExposedPorts")[formatted("{}/{}", port, name)] = json::object();
    return success();
  }

  Result<> expose() {
    ENTOMB_LET(const std::string ports, expander_.word(join(instruction_.words, " ")));
    for (const std::string& range : split(ports, ' ')) ENTOMB_TRY(expose_range(range));
    return success();
  }

  Result<> add_volumes() {
    for (const std::string& word : instruction_.words) {
      ENTOMB_LET(const std::string path, expander_.word(word));
      if (path.empty()) return mistake("a volume's path is empty");
      object_at("Volumes")[path] = json::object();
    }
    return success();
  }

  Result<json::array> health_test() const {
    const std::string kind = in_lower_case(instruction_.words[0]);
    if (kind == "none" && instruction_.words.size() == 1) return json::array(1, "NONE");
    if (kind != "cmd" || instruction_.words.size() == 1) return mistake("HEALTHCHECK takes CMD and a command, or NONE");
    ENTOMB_LET(const Instruction command, parse_inner(instruction_.rest));
    json::array test = as_list(command.is_list ? command.words : std::vector{command.rest});
    if (test.empty()) return mistake("its command is empty");
    test.insert(test.begin(), command.is_list ? "CMD" : "CMD-SHELL");
    return test;
  }

  Result<> set_health_check() {
    json::object check;
    ENTOMB_LET(check["Test"], health_test());
    for (const auto& [flag, member] : {std::pair{"interval", "Interval"},
                                       {"timeout", "Timeout"},
                                       {"start-period", "StartPeriod"},
                                       {"start-interval", "StartInterval"}}) {
      const std::string* const text = instruction_.flag(flag);
      ENTOMB_LET(const int64_t period, parse_period(text != nullptr ? *text : "0"));
      if (period != 0) check[member] = period;
    }
    const std::string* const retries = instruction_.flag("retries");
    const std::optional<uint32_t> count = parse_id(retries != nullptr ? *retries : "0");
    if (!count) return mistake("--retries takes a number");
    if (*count != 0) check["Retries"] = *count;
    stage_.settings["Healthcheck"] = std::move(check);
    return success();
  }

  Result<> add_trigger() {
    const std::string text = with_heredocs(instruction_);
    ENTOMB_TRY(parse_inner(text));
    std::vector<std::string> triggers = stage_.list_of("OnBuild");
    triggers.push_back(text);
    stage_.settings["OnBuild"] = as_list(triggers);
    return success();
  }

  const Instruction& instruction_;
  const Expander& expander_;
  Stage& stage_;
};

}  // namespace

Result<> apply_setting(const Instruction& instruction, const Expander& expander, Stage& stage) {
  return Setting(instruction, expander, stage).apply();
}

Result<Instruction> parse_inner(std::string_view text) {
  Result<Dockerfile> inner = parse(text);
  if (!inner) return mistake("{}", inner.error().problem());
  if (inner.value().instructions.size() != 1) return mistake("{} is not one instruction", quote(text));
  Instruction& only = inner.value().instructions[0];
  if (only.keyword == "ONBUILD" || only.keyword == "FROM" || only.keyword == "MAINTAINER")
    return mistake("{} cannot follow ONBUILD", only.keyword);
  return std::move(only);
}

}  // namespace entomb::dockerfile
