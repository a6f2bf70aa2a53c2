#include "core/job/image_ref.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request_fields.hpp"
#include "core/text/glob.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::pair<ImageRef::Kind, std::string_view> transports[] = {{ImageRef::Kind::layout, "oci:"},
                                                                      {ImageRef::Kind::archive, "docker-archive:"},
                                                                      {ImageRef::Kind::registry, "docker://"}};

// Letters and digits, and after the first of those also `marks`.
bool is_word(std::string_view text, std::string_view marks) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  const auto is_allowed = [&](char letter) { return is_plain(letter & 0xff) || marks.find(letter) != marks.npos; };
  return !text.empty() && text.size() <= 255 && is_plain(text[0] & 0xff) && std::ranges::all_of(text, is_allowed);
}

// As registries' clients have it: a first part with a dot or a port.
std::string host_in(const std::string& repository) {
  const size_t slash = repository.find('/');
  const std::string first = repository.substr(0, slash);
  const bool is_host = first.find_first_of(".:") != std::string::npos || first == "localhost";
  return slash != std::string::npos && is_host ? first : "";
}

}  // namespace

ImageRef ImageRef::parse(std::string_view text) {
  for (const auto& [kind, prefix] : transports) {
    if (!text.starts_with(prefix)) continue;
    text.remove_prefix(prefix.size());
    const size_t tag = kind == Kind::registry ? text.find_first_of(":@", text.rfind('/') + 1) : text.find(':');
    return {kind, std::string(text.substr(0, tag)), std::string(text.substr(std::min(tag, text.size())))};
  }
  const bool is_path = text.find('/') != std::string_view::npos || text == "." || text == "..";
  return {is_path ? Kind::folder : Kind::stored, std::string(text)};
}

Result<> ImageRef::check() const {
  if (kind == Kind::stored) return is_digest(place) ? success() : check_stored_name("image", place);
  if (kind == Kind::folder && place.find("://") != std::string::npos)
    return invalid_field("image", "a registry's image is written docker://HOST/NAME:TAG");
  bool is_valid = !place.empty() && (tag.empty() || is_word(tag.substr(1), "._-:@/+"));
  if (kind == Kind::registry) {
    const std::string host = host_in(place);
    const auto names = split(place.substr(host.size()), '/');
    // Without a slash, what looks like a host would be taken for a name on the usual registry.
    const bool is_bare_host = host.empty() && !host_in(place + "/").empty();
    is_valid = is_valid && !is_bare_host && host.empty() != registry().has_value() && !names.empty() &&
               place.find("//") == std::string::npos &&
               std::ranges::all_of(names, [](const std::string& name) { return is_word(name, "._-"); });
  }
  if (is_valid) return success();
  // It is not repeated, since it may hold a password.
  return invalid_field("image", "must be oci:PATH:TAG, docker-archive:FILE or docker://HOST/NAME:TAG, with no user");
}

std::string ImageRef::text() const {
  const auto* found = std::ranges::find(transports, kind, [](const auto& transport) { return transport.first; });
  return formatted("{}{}{}", found != std::end(transports) ? found->second : "", place, tag);
}

std::optional<Target> ImageRef::registry() const {
  const auto target = Target::parse(host_in(place), 443);
  return target ? std::optional(target.value()) : std::nullopt;
}

std::string ImageRef::usual_name() const {
  const std::vector<std::string> names = path_parts(place);
  if (names.empty()) return "";
  if (kind == Kind::archive) return std::filesystem::path(names.back()).stem();
  const std::string short_tag = tag.substr(0, tag.find('@'));
  return names.back() + (short_tag == ":latest" ? "" : short_tag);
}

bool ImageRef::is_under(std::string_view pattern) const {
  constexpr std::string_view prefix = "docker://";
  return kind == Kind::registry && pattern.starts_with(prefix) &&
         Glob(pattern.substr(prefix.size())).match(path_parts(place)) == Glob::Match::yes;
}

Result<> check_pull(const Request& request) {
  ENTOMB_TRY(validate(request, RequestKind::sandbox));
  if (ImageRef::parse(request.image).kind != ImageRef::Kind::stored) return success();
  return make_error(ErrorCode::usage, "{} is no source", quote(request.image))
      .with_fix("write docker://NAME, oci:PATH:TAG, docker-archive:FILE or ./FOLDER");
}

Result<> check_stored_name(std::string_view field, std::string_view name) {
  if (name.starts_with("sha256:")) return invalid_field(field, "a digest has 64 hex digits, and is no name to give");
  if (is_word(name, "._-:") && ImageRef::parse(name).kind == ImageRef::Kind::stored) return success();
  return invalid_field(field, quote(name) + " is no name: up to 255 letters and digits, with . _ - or : among them");
}

}  // namespace entomb
