#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "cli/project.hpp"

// Every path here is without links.
namespace entomb::cli {

// The folder that a program was installed with, such as a virtualenv, a JDK or a toolchain. Nothing if the program
// stands alone, or if its folder is or holds a home or a project, or is shared by all that a user installs, as ~/.local
// is. Only for one of the user's own programs is a mere lib folder beside it enough, since projects have those too.
std::optional<std::filesystem::path> installation_of(const std::filesystem::path& program, bool is_own,
                                                     const Project& project);

// Whether it is a virtualenv's or node_modules' folder of programs.
bool holds_packages(const std::filesystem::path& folder);

// What a job gets of an installation.
struct PublicParts {
  struct Part {
    std::filesystem::path from;
    std::filesystem::path name;        // Relative to the installation. Empty for all of it.
    std::vector<std::string> covered;  // The files with credentials in it, relative to it.
  };
  std::vector<Part> parts;
  std::vector<std::string> left_out;  // Relative to the installation. It lists the covered files too.
};

// All but the credentials, and the hidden names at its top. A project could forge the signs of an installation in any
// of its folders, so one that `is_in_project` keeps only the names that installations have at their top.
Result<PublicParts> public_parts_of(const std::filesystem::path& installation, bool is_in_project);

}  // namespace entomb::cli
