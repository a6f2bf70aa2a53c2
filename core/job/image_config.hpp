#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/result.hpp"

namespace entomb {

// An image's configuration, in OCI's form.
struct ImageConfig {
  static constexpr size_t longest = size_t{1} << 20;
  static constexpr size_t most_layers = 256;

  // The text is hostile.
  static Result<ImageConfig> parse(std::string text);

  std::string text = "{}";          // All of it, as it came.
  std::string platform;             // Such as "linux/amd64", if it says.
  std::vector<std::string> layers;  // The digest of each archive that it was pulled from, uncompressed.
  std::map<std::string, std::string> env;
  std::string cwd;
  std::string user;
  std::vector<std::string> argv;  // Its Entrypoint and Cmd.
};

#ifdef __x86_64__
constexpr std::string_view host_architecture = "amd64";
#else
constexpr std::string_view host_architecture = "arm64";
#endif

}  // namespace entomb
