#pragma once

#include <functional>

#include "core/dockerfile/stage.hpp"

namespace entomb::dockerfile {

// What an instruction that writes files is planned in.
struct Scope {
  const Instruction& instruction;
  const Stage& stage;
  const Expander& expander;
  const PlanInputs& inputs;
  // The tree of a stage or an image.
  std::function<Result<StepNumber>(const std::string& name)> tree_of;
  // Adds a step that copies onto nothing, and is not shown.
  std::function<StepNumber(Copy)> prepare;

  // The value of a flag, expanded. It is empty if the flag is not given.
  [[nodiscard]] Result<std::string> flag(std::string_view name) const {
    const std::string* const value = instruction.flag(name);
    return value != nullptr ? expander.word(*value) : std::string();
  }
};

// COPY and ADD give one for their files, and one for each URL.
Result<std::vector<Copy>> plan_copies(const Scope& scope);
Result<Run> plan_run(const Scope& scope);

Result<uint32_t> parse_mode(std::string_view octal);
Result<bool> parse_switch(std::string_view text);

}  // namespace entomb::dockerfile
