// The first half of a pull. It answers with the image's `config`, in base64. Its order is Skopeo's, and its input the
// logins.

#include "core/text/text.hpp"
#include "sandbox/layer_tool/skopeo.hpp"

namespace entomb::layer_tool {

Result<> read_config(const Field& order) {
  ENTOMB_LET(const std::string logins, read_input());
  ENTOMB_LET(const Skopeo skopeo, Skopeo::prepare(order, logins));
  return with_retries([&]() -> Result<> {
    ENTOMB_LET(const std::string config, skopeo.read_config());
    answer("config", to_base64(config));
    return success();
  });
}

}  // namespace entomb::layer_tool
