#include "tests/simulation/helpers.hpp"

#include <sys/stat.h>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/job/image_config.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb::simulation {
namespace {

// There are few images, so that one comes to have several names. A tag never moves.
std::string digest_of_source(const Field& order) {
  return digest_of(std::to_string(order["source"].text().back() % 2));
}

std::string add_layer(const Program& program) {
  require(::mkdir((program.draft + "/0").c_str(), 0755) == 0 || errno == ENOENT, "cannot make a layer");
  return formatted("layer 4096 0 {}\n", digest_of(program.draft));
}

std::string answer_of_layer_tool(const Program& program, World& world) {
  const json::value document = parse_json(program.argv.at(2)).value();
  std::optional<Error> unused;
  const Field order(document, unused);
  if (program.argv[1] == "config") {
    const json::object config{{"os", "linux"},
                              {"architecture", host_architecture},
                              {"rootfs", json::object{{"diff_ids", json::array{digest_of_source(order)}}}}};
    return formatted("config {}\n", to_base64(json_text(config)));
  }
  if (program.argv[1] == "unpack")
    return formatted("digest {}\n{}", digest_of_source(order),
                     order["counts"].items().empty() ? "" : add_layer(program));
  // A new cache always counts as changed, so that it must be in the store afterwards.
  return order["before"] && world.one_in(3) ? "change none\n" : add_layer(program);
}

}  // namespace

std::optional<HelperReply> reply_as_helper(const Program& program, World& world) {
  const std::vector<std::string>& argv = program.argv;
  const bool makes_template = argv.size() > 2 && argv[2].ends_with("/freezer");
  const bool is_layer_tool = argv[0] == "entomb-layers";
  if (!makes_template && !is_layer_tool && argv[0] != "bash") return std::nullopt;
  const std::string task = makes_template ? "freezer" : is_layer_tool ? argv.at(1) : argv.at(3) + " " + argv.at(4);
  if (world.fault()) return HelperReply{task, "error it was unlucky\n", 1};
  if (makes_template) return HelperReply{task};
  if (is_layer_tool) return HelperReply{task, answer_of_layer_tool(program, world)};
  // There are few commits, so that jobs share fetches.
  return HelperReply{task, formatted("commit {}\n", world.below(3))};
}

}  // namespace entomb::simulation
