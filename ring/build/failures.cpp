#include "ring/build/failures.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "core/text/text.hpp"

namespace entomb {
namespace {

std::string advice_on_step(const JobResult& result, const Request& request) {
  for (const NetworkUse& use : result.network) {
    if (use.allowed) continue;
    const bool has_public = std::ranges::count(request.network.allow, "public") > 0;
    return formatted("it was denied {}, so add --allow for that{}", printable(use.target),
                     has_public ? "" : ", or --allow public");
  }
  for (const std::string& limit : result.limits_hit) {
    if (limit != "output" && limit != "reclaim") return formatted("it reached its limit, so raise --{}", limit);
  }
  if (request.network.is_wanted() || result.verdict != Verdict::exited) return {};
  return "it had no network, so if it downloads anything, build with --allow public";
}

std::string as_shell_word(const std::string& word) {
  const auto is_plain = [](char letter) {
    return std::isalnum(letter & 0xff) != 0 || std::string_view("_-./:=@,+").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return "'" + boost::replace_all_copy(printable(word), "'", "'\\''") + "'";
}

}  // namespace

Error failure_of_step(const JobResult& result, const Request& request) {
  // A job's advice is to give the program as an input, which a step cannot have.
  if (result.error && result.error->is(ErrorCode::not_found) && request.names_user())
    return dockerfile::mistake("{}", result.error->cause());
  if (result.error) return *result.error;
  if (result.verdict == Verdict::cancelled) return make_error(ErrorCode::cancelled, "its job was cancelled");
  return dockerfile::mistake("it ended as {}", ending_of(result)).with_fix(advice_on_step(result, request));
}

std::string shell_before(const dockerfile::Run& run, const Request& request, const std::string& image) {
  std::vector<std::string> words{"-it", "--image", image, "--user", run.user};
  if (request.limits.disk != Size()) words.insert(words.end(), {"--disk", to_string(request.limits.disk)});
  for (const std::string& rule : request.network.allow) words.insert(words.end(), {"--allow", rule});
  if (request.network.no_variables) words.emplace_back("--no-network-variables");
  for (const Control control : request.waive) words.insert(words.end(), {"--waive", std::string(name_of(control))});
  words.insert(words.end(), {"--", "sh"});
  std::ranges::transform(words, words.begin(), as_shell_word);
  return join(words, " ");
}

}  // namespace entomb
