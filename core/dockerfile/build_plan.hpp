#pragma once

#include <optional>
#include <set>
#include <variant>

#include "core/dockerfile/expansion.hpp"
#include "core/job/request.hpp"

// What a Dockerfile comes to once its variables are expanded: a list of steps, each of which gives a tree of files.
namespace entomb::dockerfile {

constexpr size_t most_stages = 100;
constexpr size_t most_steps = 4000;

// The number of an earlier step, which stands for the tree that it gave.
using StepNumber = size_t;

// Gives its base as it is. The instruction changes only the configuration.
struct Keep {};

struct UseImage {
  std::string name;
};

// Writes files into its base. The layer tool takes it as JSON.
struct Copy {
  struct Text {
    std::string name;
    std::string content;
  };

  std::optional<StepNumber> from;  // Unset: the context, or the URL.
  std::string url;
  std::string checksum;
  std::vector<std::string> sources;  // They may have wildcards.
  std::vector<Text> texts;
  std::vector<std::string> exclude;
  std::string to;     // Absolute. With a last slash it is a folder, which is made even if nothing goes into it.
  std::string owner;  // USER[:GROUP], or empty.
  std::optional<uint32_t> mode;
  bool unpacks = false;
  bool is_exact = false;  // For a mount: its one source has no wildcards, and a folder keeps its own owner and mode.
};

struct TreeMount {
  StepNumber from;
  std::string path;  // In that tree, which then has one layer. Empty for all of it.
  std::string to;
  bool is_writable = false;
};

struct SecretMount {
  std::string id;
  std::string to;  // One of these two may be empty.
  std::string variable;
  uint32_t mode = 0400;
  uint32_t uid = 0;
  uint32_t gid = 0;
};

// Of a cache's own folder. With a mode of 0, that belongs to the step's user.
struct CacheOwner {
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t mode = 0;
};

struct Run {
  std::vector<std::string> argv;
  Variables env;
  std::set<std::string> undeclared;  // Of those, the proxy's, which came without an ARG. No cache key holds them.
  std::string cwd;
  std::string user;
  bool has_network = true;
  std::vector<TreeMount> mounts;
  std::vector<Cache> caches;
  std::vector<CacheOwner> cache_owners;  // One for each.
  std::vector<SecretMount> secrets;
};

struct Step {
  size_t line = 0;
  std::string text;                // Safe to print. Empty for a step that only prepares the next.
  std::optional<StepNumber> base;  // Unset: it starts from nothing.
  std::variant<Keep, UseImage, Copy, Run> action;

  // The steps whose trees it reads.
  [[nodiscard]] std::vector<StepNumber> inputs() const;
};

struct BuildPlan {
  std::vector<Step> steps;  // The last one gives the image's files.
  std::string config;
  std::vector<std::string> warnings;
};

// The plan cannot be made without this image's configuration.
struct WantedImage {
  std::string name;
  size_t line = 0;
};

struct PlanInputs {
  std::string target;  // Empty for the last stage.
  Variables arguments;
  std::set<std::string> secrets;               // Their ids.
  std::map<std::string, std::string> configs;  // Of the images that were wanted so far, by name.
};

// It is pure. Only the stages that the target needs are planned.
Result<std::variant<BuildPlan, WantedImage>> plan_build(const Dockerfile& file, const PlanInputs& inputs);

// Whether it is one of the arguments that every RUN gets without an ARG.
bool is_proxy_argument(std::string_view name);

}  // namespace entomb::dockerfile
