#pragma once

#include <optional>

#include "core/base/child.hpp"
#include "sandbox/layer_tool/order.hpp"

namespace entomb::layer_tool {

// Reads an image from a registry, a layout or an archive, by way of skopeo.
//
// The order has `source`, `verifies` for a registry's certificate, and `most`, which bounds skopeo's temporary files.
class Skopeo {
 public:
  // The copy that it makes of an archive which is compressed as a whole.
  static constexpr const char* plain_archive = "/draft/archive";

  // `logins` is the text of an auth.json.
  static Result<Skopeo> prepare(const Field& order, std::string_view logins);

  // As the source has it. The proxy below would leave out all that only Docker knows.
  [[nodiscard]] Result<std::string> read_config() const;

  // Starts skopeo's proxy, for the calls that follow. Returns the digest of the manifest.
  Result<std::string> open();
  // In OCI's form, whatever the source has.
  [[nodiscard]] const json::value& manifest() const { return manifest_; }
  Result<json::value> read_converted_config();
  // `read` is given a pipe. Afterwards this fails if the blob was not whole.
  Result<> read_blob(const Field& descriptor, const std::function<Result<>(int pipe)>& read);

 private:
  struct Reply {
    json::value value;
    uint64_t pipe_number = 0;
    Fd pipe;
  };

  [[nodiscard]] Result<Child> start(std::vector<std::string> words, std::span<const int> fds) const;
  Result<> send(std::string_view method, json::array arguments);
  Result<Reply> receive();
  Result<Reply> call(std::string_view method, json::array arguments);
  Result<> read_piped(const Reply& reply, const std::function<Result<>(int pipe)>& read);
  Result<json::value> read_document(const Reply& reply);

  std::string source_;
  std::vector<std::string> flags_;
  Size largest_file_;
  Fd socket_;
  json::value image_;
  json::value manifest_;
};

// Calls `attempt` again, a few times, while it fails in a way that may pass.
Result<> with_retries(const std::function<Result<>()>& attempt);

}  // namespace entomb::layer_tool
