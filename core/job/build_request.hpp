#pragma once

#include "core/job/request.hpp"

namespace entomb {

// An image to be built from a Dockerfile. See docs/building.md.
struct BuildRequest {
  std::string context;              // A host folder. With a `text`, it may be empty.
  std::string tag;                  // The name that the image gets.
  std::string file;                 // A host file. If it is empty, the context's own Dockerfile.
  std::optional<std::string> text;  // The Dockerfile itself, in place of a file.
  std::string target;               // A stage. If it is empty, the last.
  std::map<std::string, std::string> build_args;
  std::map<std::string, std::string> secrets;  // The bytes of each, by its id.
  bool no_cache = false;
  // For each step: its `limits`, `network.allow`, `waive`, `labels`, `principal` and `image_addresses`.
  Request steps;
};

// What a build says of one of its steps.
struct BuildEvent {
  enum class State { started, waiting, cached, done, failed };

  State state = State::started;
  size_t number = 0;  // From 1 to `count`. Both are 0 while an image is pulled.
  size_t count = 0;
  size_t line = 0;
  std::string text;  // The instruction, safe to print.
  Duration time{};
  // Of a RUN that has failed: the flags and the command with which `entomb run` opens a shell just before it, quoted.
  std::string shell;
};
constexpr std::string_view build_state_names[] = {"started", "waiting", "cached", "done", "failed"};

struct BuiltImage {
  std::string digest;
  std::vector<std::string> warnings;
};

}  // namespace entomb
