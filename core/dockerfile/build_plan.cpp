// Stages, their arguments, and the order of their steps.

#include "core/dockerfile/build_plan.hpp"

#include <algorithm>

#include "core/base/accounts.hpp"
#include "core/base/files.hpp"
#include "core/dockerfile/actions.hpp"
#include "core/job/image_config.hpp"
#include "core/text/text.hpp"

namespace entomb::dockerfile {
namespace {

Variables platform_arguments() {
  Variables all;
  for (const std::string side : {"TARGET", "BUILD"}) {
    all.insert({{side + "PLATFORM", formatted("linux/{}", host_architecture)},
                {side + "OS", "linux"},
                {side + "ARCH", std::string(host_architecture)},
                {side + "VARIANT", ""}});
  }
  return all;
}

class Planner {
 public:
  Planner(const Dockerfile& file, const PlanInputs& inputs) : file_(file), inputs_(inputs) {}

  Result<BuildPlan> plan() {
    for (auto& [name, value] : globals_) value = inputs_.arguments.contains(name) ? inputs_.arguments.at(name) : value;
    for (const Instruction& instruction : file_.instructions) ENTOMB_TRY(at_line(instruction.line, sort(instruction)));
    if (stages_.empty()) return mistake("the Dockerfile has no FROM");
    const size_t target = inputs_.target.empty() ? stages_.size() - 1 : number_of(inputs_.target);
    if (target == stages_.size()) return mistake("the Dockerfile has no stage {}", quote(inputs_.target));
    ENTOMB_LET(const Stage* last, finished_stage(target));
    plan_.config = last->config();
    if (const auto config = ImageConfig::parse(plan_.config); !config)
      return mistake("the image cannot be stored, since {}", config.error().message);
    for (const auto& [name, value] : inputs_.arguments) {
      if (!declared_.contains(name) && !globals_.contains(name) && !is_proxy_argument(name))
        plan_.warnings.push_back(formatted("no ARG takes the argument {}", quote(name)));
    }
    return std::move(plan_);
  }

  // Set if the plan has failed only for want of it.
  std::optional<WantedImage> wanted;

 private:
  struct WrittenStage {
    std::string name;
    const Instruction* from;
    std::vector<const Instruction*> body;
    bool is_begun = false;
    std::optional<Stage> finished;
  };

  // Past the end if there is none.
  [[nodiscard]] size_t number_of(const std::string& name) const {
    return static_cast<size_t>(std::ranges::find(stages_, in_lower_case(name), &WrittenStage::name) - stages_.begin());
  }

  Result<> sort(const Instruction& instruction) {
    if (instruction.keyword == "FROM") return add_stage(instruction);
    if (instruction.keyword == "ARG") {
      for (const std::string& word : instruction.words) declared_.insert(word.substr(0, word.find('=')));
    }
    if (!stages_.empty()) {
      stages_.back().body.push_back(&instruction);
      return success();
    }
    if (instruction.keyword != "ARG") return mistake("only ARG may come before the first FROM");
    return declare(instruction, globals_, globals_);
  }

  Result<> add_stage(const Instruction& from) {
    const std::vector<std::string>& words = from.words;
    const bool has_name = words.size() == 3 && in_lower_case(words[1]) == "as";
    if (words.size() != 1 && !has_name) return mistake("write FROM IMAGE, or FROM IMAGE AS NAME");
    if (has_name && number_of(words[2]) < stages_.size()) return mistake("another stage is called {}", quote(words[2]));
    if (stages_.size() == most_stages) return mistake("a Dockerfile may have at most {} stages", most_stages);
    stages_.push_back({has_name ? in_lower_case(words[2]) : "", &from});
    return success();
  }

  // An argument without a value stays unset. Each one sees those before it in the same ARG.
  Result<> declare(const Instruction& instruction, Variables& visible, Variables& arguments) {
    const Expander expander{visible, file_.escape, allowance_};
    for (const std::string_view word : instruction.words) {
      const size_t equals = word.find('=');
      ENTOMB_LET(const std::string name, expander.word(word.substr(0, equals)));
      if (name.empty()) return mistake("an argument's name is empty");
      if (inputs_.arguments.contains(name)) {
        arguments[name] = inputs_.arguments.at(name);
      } else if (equals != std::string_view::npos) {
        ENTOMB_LET(std::string value, expander.word(word.substr(equals + 1)));
        arguments[name] = std::move(value);
      } else if (globals_.contains(name)) {
        arguments[name] = globals_.at(name);
      }
      if (!arguments.contains(name)) continue;
      ENTOMB_TRY(allowance_.spend(arguments.at(name).size()));
      visible.emplace(name, arguments.at(name));
    }
    return success();
  }

  StepNumber add_step(Step step) {
    plan_.steps.push_back(std::move(step));
    return plan_.steps.size() - 1;
  }

  Result<Stage> stage_of_image(const std::string& name, size_t line) {
    if (name.empty()) return mistake("the image's name is empty");
    if (name != "scratch" && !inputs_.configs.contains(name)) {
      if (inputs_.configs.size() >= most_stages) return mistake("a build may use at most {} images", most_stages);
      wanted = {name, line};
      return mistake("the image is not known yet");
    }
    const std::string& config = name == "scratch" ? blank_config_ : inputs_.configs.at(name);
    ENTOMB_TRY(allowance_.spend(config.size()));
    ENTOMB_LET(Stage stage, Stage::of_image(config));
    stage.tree = add_step(name == "scratch" ? Step{line, "", {}, Copy{.to = "/"}} : Step{line, "", {}, UseImage{name}});
    return stage;
  }

  Result<Stage> begin_stage(size_t number) {
    const Instruction& from = *stages_[number].from;
    const Expander expander{globals_, file_.escape, allowance_};
    if (const std::string* flag = from.flag("platform")) {
      ENTOMB_LET(const std::string platform, expander.word(*flag));
      const std::string own = formatted("linux/{}", host_architecture);
      if (!platform.empty() && !is_within(in_lower_case(platform), own) && platform != host_architecture)
        return mistake("it is for {}, and this host is {}", quote(platform), own);
    }
    ENTOMB_LET(const std::string name, expander.word(from.words[0]));
    if (name.empty() || number_of(name) >= number) return stage_of_image(name, from.line);
    ENTOMB_LET(const Stage* earlier, finished_stage(number_of(name)));
    Stage stage = *earlier;
    stage.has_own_command = false;
    return stage;
  }

  Result<> apply_triggers(size_t line, Stage& stage) {
    const std::vector<std::string> triggers = stage.list_of("OnBuild");
    stage.settings.erase("OnBuild");
    for (const std::string& text : triggers) {
      ENTOMB_LET(Instruction trigger, parse_inner(text));
      trigger.line = line;
      trigger.text.insert(0, "ONBUILD ");
      ENTOMB_TRY(apply(trigger, stage));
    }
    return success();
  }

  Result<const Stage*> finished_stage(size_t number) {
    WrittenStage& written = stages_[number];
    if (written.finished) return &*written.finished;
    if (std::exchange(written.is_begun, true)) return mistake("the stage {} needs itself", number);
    const size_t line = written.from->line;
    ENTOMB_LET(Stage stage, at_line(line, begin_stage(number)));
    stage.tree = add_step({line, written.from->summary(), stage.tree});
    ENTOMB_TRY(at_line(line, apply_triggers(line, stage)));
    for (const Instruction* instruction : written.body)
      ENTOMB_TRY(at_line(instruction->line, apply(*instruction, stage)));
    return &written.finished.emplace(std::move(stage));
  }

  Result<StepNumber> tree_of(const std::string& name, size_t line) {
    const std::optional<uint32_t> index = parse_id(name);
    const size_t number = index ? *index : number_of(name);
    if (index && number >= stages_.size()) return mistake("there is no stage {}", number);
    if (!name.empty() && number < stages_.size()) {
      ENTOMB_LET(const Stage* stage, finished_stage(number));
      return stage->tree;
    }
    ENTOMB_LET(const Stage image, stage_of_image(name, line));
    return image.tree;
  }

  // Each instruction pays for a copy of the variables and the settings, since a RUN keeps one.
  Result<> apply(const Instruction& instruction, Stage& stage) {
    if (plan_.steps.size() > most_steps) return mistake("a build may have at most {} steps", most_steps);
    Variables variables = stage.variables();
    size_t cost = stage.text_of("User").size() + stage.text_of("WorkingDir").size() + join(stage.shell(), " ").size();
    for (const auto& [name, value] : variables) cost += name.size() + value.size() + 64;
    ENTOMB_TRY(allowance_.spend(cost));
    const Expander expander{variables, file_.escape, allowance_};
    const size_t line = instruction.line;
    const Scope scope{instruction,
                      stage,
                      expander,
                      inputs_,
                      [&](const std::string& name) { return tree_of(name, line); },
                      [&](Copy copy) { return add_step({line, "", {}, std::move(copy)}); }};
    const auto add = [&](auto action) {
      stage.tree = add_step({line, instruction.summary(), stage.tree, std::move(action)});
    };
    const std::string& keyword = instruction.keyword;
    if (keyword == "RUN") {
      ENTOMB_LET(Run run, plan_run(scope));
      add(std::move(run));
    } else if (keyword == "COPY" || keyword == "ADD") {
      ENTOMB_LET(std::vector<Copy> copies, plan_copies(scope));
      for (Copy& copy : copies) add(std::move(copy));
    } else if (keyword == "WORKDIR") {
      ENTOMB_LET(const std::string folder, expander.word(instruction.rest));
      stage.settings["WorkingDir"] = stage.absolute(folder);
      add(Copy{.to = stage.absolute("") + "/", .owner = stage.text_of("User")});
    } else {
      ENTOMB_TRY(keyword == "ARG" ? declare(instruction, variables, stage.arguments)
                                  : apply_setting(instruction, expander, stage));
      add(Keep());
    }
    return success();
  }

  const Dockerfile& file_;
  const PlanInputs& inputs_;
  const std::string blank_config_ = "{}";
  Allowance allowance_;
  Variables globals_ = platform_arguments();
  std::set<std::string> declared_;  // By any ARG.
  std::vector<WrittenStage> stages_;
  BuildPlan plan_;
};

}  // namespace

std::vector<StepNumber> Step::inputs() const {
  std::vector<StepNumber> numbers;
  if (base) numbers.push_back(*base);
  if (const auto* copy = std::get_if<Copy>(&action); copy != nullptr && copy->from) numbers.push_back(*copy->from);
  if (const auto* run = std::get_if<Run>(&action))
    std::ranges::transform(run->mounts, std::back_inserter(numbers), &TreeMount::from);
  return numbers;
}

Result<std::variant<BuildPlan, WantedImage>> plan_build(const Dockerfile& file, const PlanInputs& inputs) {
  using Outcome = std::variant<BuildPlan, WantedImage>;
  Planner planner(file, inputs);
  Result<BuildPlan> plan = planner.plan();
  if (planner.wanted) return Outcome(std::move(*planner.wanted));
  if (!plan) return plan.error();
  return Outcome(std::move(plan.value()));
}

}  // namespace entomb::dockerfile
