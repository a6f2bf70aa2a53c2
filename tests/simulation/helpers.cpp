#include "tests/simulation/helpers.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::simulation {
namespace {

// There are few digests, so that one image comes to have several names. A tag never moves.
std::string answer_to_fetch(const Program& program) {
  const std::string digest = digest_of(std::to_string(program.env.at("SOURCE").back() % 2));
  const bool is_known = program.env.at("KNOWN").find(digest) != std::string::npos;
  return formatted("digest {}\n{}", digest, is_known ? "" : "config " + to_base64("{}") + "\n");
}

// A new cache always counts as changed, so that it must be in the store afterwards.
std::string answer_to_store(const Program& program, World& world) {
  const bool may_be_unchanged = !program.env.at("IF_CHANGED").empty() && !program.env.at("BASE").empty();
  if (may_be_unchanged && world.one_in(3)) return "unchanged\n";
  return formatted("bytes 4096\ndigest {}\n", digest_of(program.env.at("NEW")));
}

}  // namespace

std::optional<HelperReply> reply_as_helper(const Program& program, World& world) {
  const std::vector<std::string>& argv = program.argv;
  const bool makes_template = argv.size() > 2 && argv[2].ends_with("/freezer");
  if (!makes_template && argv[0] != "bash") return std::nullopt;
  const std::string task = makes_template ? "freezer" : argv.at(3) + " " + argv.at(4);
  if (world.fault()) return HelperReply{task, "error it was unlucky\n", 1};
  if (makes_template) return HelperReply{task};
  if (task == "image.sh fetch") return HelperReply{task, answer_to_fetch(program)};
  if (task == "image.sh store") return HelperReply{task, answer_to_store(program, world)};
  // There are few commits, so that jobs share fetches.
  return HelperReply{task, formatted("commit {}\n", world.below(3))};
}

}  // namespace entomb::simulation
