#pragma once

#include "core/dockerfile/build_plan.hpp"
#include "core/text/json.hpp"

namespace entomb::dockerfile {

// What a stage has come to after some of its instructions.
struct Stage {
  // From an image's configuration, which ImageConfig has checked.
  static Result<Stage> of_image(std::string_view config);
  [[nodiscard]] std::string config() const;

  // Its arguments, and over those its ENV.
  [[nodiscard]] Variables variables() const;
  void set_variable(const std::string& name, const std::string& value);
  // These give a member of `settings`, or nothing if that has another type.
  [[nodiscard]] std::string text_of(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> list_of(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> shell() const;
  // Against its WORKDIR.
  [[nodiscard]] std::string absolute(std::string_view path) const;

  json::object document;  // The configuration, but for its `config`.
  json::object settings;  // That member.
  Variables arguments;
  bool has_own_command = false;
  StepNumber tree = 0;
};

// For an instruction that changes nothing but the configuration.
Result<> apply_setting(const Instruction& instruction, const Expander& expander, Stage& stage);
// For the instruction that follows ONBUILD or HEALTHCHECK. Its error has no line.
Result<Instruction> parse_inner(std::string_view text);
// The text that a shell would be given for it, with its heredocs.
std::string with_heredocs(const Instruction& instruction);

}  // namespace entomb::dockerfile
