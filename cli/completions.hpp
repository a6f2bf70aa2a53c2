#pragma once

#include <string>
#include <vector>

namespace entomb::cli {

// What could stand in place of the last of these words, one to a line. If there is nothing, the shell offers files.
std::string complete(std::vector<std::string> words);

}  // namespace entomb::cli
