#include "core/base/id_range.hpp"

#include <algorithm>

#include "core/base/accounts.hpp"
#include "core/base/child.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

struct IdSpan {
  uint64_t first = 0;
  uint64_t count = 0;
};

std::string text_or_nothing(const std::string& path) {
  auto text = read_file(path);
  return text ? std::move(text.value()) : "";
}

// The lines of /etc/subuid or /etc/subgid that belong to one of `owners`, or all of them if none is given.
std::vector<IdSpan> subordinate_ids(const char* path, const std::vector<std::string>& owners = {}) {
  std::vector<IdSpan> spans;
  const std::string text = text_or_nothing(path);
  for (std::string_view rest = text; !rest.empty();) {
    const AccountLine line = take_account_line(rest);
    if (owners.empty() || std::ranges::count(owners, line[0]) > 0)
      spans.push_back({parse_id(line[1]).value_or(0), parse_id(line[2]).value_or(0)});
  }
  return spans;
}

Result<IdRange> pick_for_root() {
  std::vector<IdSpan> taken = subordinate_ids("/etc/subuid");
  std::ranges::copy(subordinate_ids("/etc/subgid"), std::back_inserter(taken));
  const std::string accounts = text_or_nothing("/etc/passwd") + "\n" + text_or_nothing("/etc/group");
  for (std::string_view rest = accounts; !rest.empty();)
    taken.push_back({parse_id(take_account_line(rest)[2]).value_or(0), 1});

  // This lies above all that useradd and systemd give out, and below the ids that some programs take for negative.
  for (uint32_t first = 0x7000'0000; first < 0x7ffe'0000; first += IdRange::size + 1) {
    const auto overlaps = [&](IdSpan span) {
      return span.first < first + IdRange::size && first < span.first + span.count;
    };
    if (std::ranges::any_of(taken, overlaps)) continue;
    if (has_ids("uid_map", first, IdRange::size) && has_ids("gid_map", first, IdRange::size))
      return IdRange{first, first};
    break;
  }
  return make_error(ErrorCode::control_unavailable, "Entomb's own user namespace has no range of ids to spare")
      .with_fix("run Entomb outside that namespace");
}

Result<> map_with(const char* program, const char* map, pid_t process, uint32_t own, uint32_t first) {
  std::vector<std::string> argv{program};
  for (const uint32_t number : {static_cast<uint32_t>(process), own, own, 1U, first, first, IdRange::size})
    argv.push_back(std::to_string(number));
  const std::array<char*, 1> no_environment{};
  Result<Child> child = Child::start(argv, no_environment.data(), {});
  if (!child) return child.error().with_fix("install the package uidmap");
  child.value().wait();
  if (!text_or_nothing(formatted("/proc/{}/{}", process, map)).empty()) return success();
  return make_error(ErrorCode::system, "{} has refused the range of ids", program)
      .with_fix("it is setuid, so Entomb must not run under NoNewPrivileges, nor with another group than its user's");
}

Result<IdRange> take_for_ordinary_user() {
  std::vector<std::string> names{std::to_string(::geteuid())};
  const std::string passwd = text_or_nothing("/etc/passwd");
  if (const auto line = find_account_line(passwd, names[0])) names.emplace_back((*line)[0]);
  const auto first_in = [&](const char* path) -> Result<uint32_t> {
    for (const IdSpan span : subordinate_ids(path, names)) {
      if (span.first != 0 && span.count >= IdRange::size) return static_cast<uint32_t>(span.first);
    }
    return make_error(ErrorCode::system, "{} gives {} no range of ids", path, quote(names.back()))
        .with_fix(formatted("as root, with ids that nobody has: usermod --add-subuids 200000-265535 --add-subgids "
                            "200000-265535 {}",
                            quote(names.back())));
  };
  IdRange range;
  ENTOMB_LET(range.first_uid, first_in("/etc/subuid"));
  ENTOMB_LET(range.first_gid, first_in("/etc/subgid"));
  const auto write_maps = [&](pid_t process) -> Result<> {
    ENTOMB_TRY(map_with("/usr/bin/newuidmap", "uid_map", process, ::geteuid(), range.first_uid));
    return map_with("/usr/bin/newgidmap", "gid_map", process, ::getegid(), range.first_gid);
  };
  ENTOMB_LET(range.user_namespace, make_user_namespace(write_maps));
  return range;
}

}  // namespace

bool has_ids(const char* map, uint64_t first, uint64_t count) {
  return std::ranges::any_of(split(text_or_nothing(formatted("/proc/self/{}", map)), '\n'),
                             [&](const std::string& line) {
                               const std::vector<std::string> words = split(line, ' ');
                               const uint64_t start = parse_id(words.at(0)).value_or(0);
                               return start <= first && first + count <= start + parse_id(words.at(2)).value_or(0);
                             });
}

const Result<IdRange>& IdRange::of_this_user() {
  static const Result<IdRange> range = ::geteuid() == 0 ? pick_for_root() : take_for_ordinary_user();
  return range;
}

Result<> as_owner_of_all(const Work& work) {
  if (::geteuid() == 0) return work();
  if (const Result<IdRange>& range = IdRange::of_this_user())
    return in_user_namespace(range.value().user_namespace, work);
  const auto map_own_ids = [](pid_t process) {
    return write_id_maps(process, formatted("{0} {0} 1", ::geteuid()), formatted("{0} {0} 1", ::getegid()));
  };
  ENTOMB_LET(const Fd own, make_user_namespace(map_own_ids));
  return in_user_namespace(own, work);
}

Result<> as_owner_if_denied(const Work& work) {
  Result<> outcome = work();
  const bool is_denied = !outcome && (outcome.error().system_error == EACCES || outcome.error().system_error == EPERM);
  return is_denied ? as_owner_of_all(work) : outcome;
}

}  // namespace entomb
