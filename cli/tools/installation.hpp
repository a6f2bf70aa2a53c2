#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace entomb::cli {

// The folder that a program was installed with, such as a virtualenv, a JDK or a toolchain. Nothing if the program
// stands alone, or if its folder is a home, holds one, or is shared by all that a user installs, as ~/.local is.
std::optional<std::filesystem::path> installation_of(const std::filesystem::path& program);

struct PublicParts {
  std::vector<std::string> paths;     // The folder itself, if nothing is left out.
  std::vector<std::string> left_out;  // Relative to the folder.
};

// All of an installation but the places where package managers keep credentials, and the hidden names at its top.
PublicParts public_parts_of(const std::filesystem::path& installation);

}  // namespace entomb::cli
