#include "sandbox/supervisor/spawn/identity.hpp"

#include <optional>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "core/text/text.hpp"
#include "core/text/units.hpp"

namespace entomb {
namespace {

constexpr uid_t nobody = 65534;

// What `id` is in the user namespace above, by a uid_map.
std::optional<uint64_t> outer_id(std::string_view map, uint64_t id) {
  for (const std::string& line : split(map, '\n')) {
    const auto words = split(line, ' ');
    const auto number = [&](size_t index) { return parse_count(words.at(index)).value(); };
    if (id >= number(0) && id - number(0) < number(2)) return number(1) + id - number(0);
  }
  return std::nullopt;
}

Result<JobIdentity> choose_first_ids() {
  const JobIdentity own{{::geteuid(), ::getegid(), false}};
  if (own.uid != 0) return own;
  ENTOMB_LET(const std::string map, read_file("/proc/self/uid_map"));
  if (outer_id(map, nobody)) return JobIdentity{{nobody, nobody, true}};
  if (outer_id(map, 0) != 0) return own;  // An ordinary user, who is root only in a user namespace.
  return make_error(ErrorCode::control_unavailable,
                    "jobs must not run as root, and this user namespace has no uid 65534 to run them as")
      .with_fix("map that uid, or start Entomb as an ordinary user");
}

}  // namespace

Error JobIdentity::lack_of_range() const {
  if (has_looked_for_range) return IdRange::of_this_user().error();
  return make_error(ErrorCode::control_unavailable, "Entomb was started with --single-id").with_fix("leave that out");
}

Result<JobIdentity> choose_job_identity(bool wants_range) {
  ENTOMB_LET(JobIdentity identity, choose_first_ids());
  identity.has_looked_for_range = wants_range;
  if (!wants_range || !IdRange::of_this_user()) return identity;
  const IdRange& range = IdRange::of_this_user().value();
  identity.first_uid = range.first_uid;
  identity.first_gid = range.first_gid;
  return identity;
}

}  // namespace entomb
