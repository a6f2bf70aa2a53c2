#include "cli/operator/moment.hpp"

#include <algorithm>
#include <ctime>

#include "core/base/format.hpp"
#include "core/store/database.hpp"
#include "core/text/text.hpp"
#include "core/text/units.hpp"

namespace entomb::cli {

Result<int64_t> parse_moment(std::string_view given) {
  const std::string text(given);
  for (const char* form : {"%FT%TZ", "%FT%T", "%F %T", "%F %R", "%F"}) {
    tm parts{};
    const char* end = ::strptime(text.c_str(), form, &parts);
    if (end != nullptr && *end == '\0') return std::clamp<int64_t>(::timegm(&parts), 0, 9'000'000'000) * 1'000'000'000;
  }
  if (const auto ago = parse_duration(text)) return wall_time_ns() - ago.value().count();
  return make_error(ErrorCode::usage,
                    "{} is neither a duration ago, such as 2h, nor a time in UTC, such as 2026-01-31T12:00:00Z",
                    quote(text));
}

}  // namespace entomb::cli
