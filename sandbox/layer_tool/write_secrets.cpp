// Writes a build step's secrets into its workspace, which is memory, as 0, 1 and so on. Its input is a list of objects
// with the bytes, `mode`, `uid` and `gid`, and its order has `keeps_owners`.

#include "core/base/format.hpp"
#include "sandbox/layer_tool/order.hpp"

namespace entomb::layer_tool {

Result<> write_secrets(const Field& order) {
  ENTOMB_LET(const std::string input, read_input());
  ENTOMB_LET(const json::value document, parse_json(input));
  std::optional<Error> unused;
  for (size_t number = 0; const Field& secret : Field(document, unused).items()) {
    const auto value = [&](const char* name) { return secret[name].value().to_number<uint32_t>(); };
    ENTOMB_LET(const Fd file, open_at(AT_FDCWD, std::to_string(number++), O_WRONLY | O_CREAT | O_EXCL, 0600));
    ENTOMB_TRY(write_all(file.get(), secret.bytes(), "a secret"));
    const bool is_given = !is_set(order["keeps_owners"]) || ::fchown(file.get(), value("uid"), value("gid")) == 0;
    if (!is_given || ::fchmod(file.get(), value("mode")) < 0) return os_error("cannot give a secret its owner");
  }
  return success();
}

}  // namespace entomb::layer_tool
