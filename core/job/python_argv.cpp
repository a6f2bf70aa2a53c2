#include "core/job/python_argv.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<size_t, std::string> count_interpreter_words(const std::vector<std::string>& argv) {
  if (argv.empty()) return std::string("it has no argv of its own");
  if (!argv[0].substr(argv[0].rfind('/') + 1).starts_with("python")) return quote(argv[0]) + " is not python";
  for (size_t i = 1; i < argv.size(); ++i) {
    const std::string& word = argv[i];
    const bool has_next = i + 1 < argv.size();
    if (word.empty()) break;
    if (!word.starts_with('-') || ((word == "-c" || word == "-m") && has_next)) return i;
    if (word == "-W" || word == "-X") {
      ++i;
    } else if (word == "-") {
      break;
    } else if (!word.starts_with("-W") && !word.starts_with("-X") &&
               word.find_first_not_of("bBOPqRsu", 1) != std::string::npos) {
      return formatted("the option {} rules out a warm start", quote(word));
    }
  }
  return std::string("its argv has no FILE, -c or -m");
}

}  // namespace entomb
