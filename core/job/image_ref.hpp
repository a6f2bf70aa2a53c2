#pragma once

#include <string>

#include "core/base/result.hpp"
#include "core/job/request.hpp"
#include "core/net/target.hpp"

namespace entomb {

// What a request's `image` says.
struct ImageRef {
  enum class Kind { stored, folder, layout, archive, registry };

  Kind kind = Kind::stored;
  std::string place;  // A stored name, a host path, or a registry's "HOST/REPOSITORY".
  std::string tag;    // Empty, or from its ':' or '@' on.

  // A path is told from a stored name by its slash. check() says whether the parts make sense.
  static ImageRef parse(std::string_view text);
  [[nodiscard]] Result<> check() const;
  [[nodiscard]] std::string text() const;

  [[nodiscard]] bool is_on_host() const { return kind != Kind::stored && kind != Kind::registry; }
  // Unset if the reference leaves it to the usual one.
  [[nodiscard]] std::optional<Target> registry() const;
  // What a pull calls it, unless it is told: "debian:12" for docker://example.org/library/debian:12.
  [[nodiscard]] std::string usual_name() const;
  // Whether `pattern`, a docker:// reference without a tag whose parts may hold globs, names it or what it lies
  // beneath.
  [[nodiscard]] bool is_under(std::string_view pattern) const;
};

// For a request that only names an image to be pulled.
Result<> check_pull(const Request& request);

// For the name of an image or a cache.
Result<> check_stored_name(std::string_view field, std::string_view name);

}  // namespace entomb
