#include <algorithm>

#include "core/base/format.hpp"
#include "sandbox/layer_tool/order.hpp"

namespace entomb::layer_tool {
namespace {

// An export has stdout for its archive.
int answer_fd = STDOUT_FILENO;

Result<> do_task(std::string_view task, std::string_view order_text) {
  ENTOMB_LET(const json::value document, parse_json(order_text));
  std::optional<Error> unused;
  const Field order(document, unused);
  if (task == "config") return read_config(order);
  if (task == "unpack") return unpack(order);
  if (task == "store") return store(order);
  if (task == "survey") return survey(order);
  if (task == "copy") return copy(order);
  if (task == "secrets") return write_secrets(order);
  answer_fd = STDERR_FILENO;
  return export_image(order);
}

}  // namespace

// A value may hold a name from a hostile source, which must not be able to begin a line.
void answer(std::string_view word, std::string_view value) {
  std::string line = formatted("{} {}", word, value);
  std::ranges::replace(line, '\n', '?');
  (void)write_all(answer_fd, line + "\n", "the answer");
}

void show_progress(std::string_view line) { (void)write_all(STDERR_FILENO, formatted("{}\n", line), "stderr"); }

Result<std::string> read_input() { return read_all(STDIN_FILENO, "stdin", SIZE_MAX); }

bool is_set(const Field& field) { return field && field.value() == true; }

std::vector<std::string> texts_of(const Field& field) {
  std::vector<std::string> texts;
  field.read(texts);
  return texts;
}

LayerWriter::Options writer_options(const Field& order) {
  return {.most = Size{order["most"].value().to_number<uint64_t>()},
          .owners = is_set(order["keeps_owners"]) ? LayerWriter::Owners::in_range : LayerWriter::Owners::none_kept};
}

Result<std::string> make_layer_folder(size_t number) {
  std::string path = formatted("{}/{}", draft_folder, number);
  if (::mkdir(path.c_str(), 0755) < 0) return os_error("cannot make a layer");
  return path;
}

void answer_with_layer(const LayerWriter::Written& layer) {
  for (const std::string& warning : layer.warnings) answer("warning", warning);
  answer("layer", formatted("{} {:d} {}", layer.size.bytes, layer.has_other_owners, layer.digest));
}

}  // namespace entomb::layer_tool

int main(int count, char** words) {
  using namespace entomb::layer_tool;
  if (count != 3) return 2;
  const entomb::Result<> outcome = do_task(words[1], words[2]);
  if (outcome) return 0;
  answer("code", outcome.error().code);
  answer("error", outcome.error().cause());
  answer("fix", outcome.error().fix);
  return 1;
}
