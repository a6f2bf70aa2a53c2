#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

// Reads /etc/passwd and /etc/group, which may be hostile. Nothing here allocates, so the runner uses it too.
namespace entomb {

constexpr size_t longest_account_file = size_t{1} << 20;

// Those of the root that is made of the host's /usr.
constexpr std::string_view made_up_passwd =
    "root:x:0:0:root:/root:/bin/sh\n"
    "daemon:x:1:1:daemon:/usr/sbin:/usr/sbin/nologin\n"
    "bin:x:2:2:bin:/bin:/usr/sbin/nologin\n"
    "job:x:1000:1000::/home/job:/bin/sh\n"
    "nobody:x:65534:65534::/nonexistent:/bin/false\n";
constexpr std::string_view made_up_groups =
    "root:x:0:\ndaemon:x:1:\nbin:x:2:\nsys:x:3:\nadm:x:4:\ntty:x:5:\nusers:x:100:\njob:x:1000:\nnogroup:x:65534:\n";

// Takes from `text` what comes before the next separator, and that separator.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken(text.begin(), std::ranges::find(text, separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

inline std::optional<uint32_t> parse_id(std::string_view text) {
  uint32_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return id;
}

// The fields of a line. In both files the name comes first and the id third.
using AccountLine = std::array<std::string_view, 6>;

inline AccountLine take_account_line(std::string_view& file) {
  std::string_view line = take_until(file, '\n');
  AccountLine fields;
  for (std::string_view& field : fields) field = take_until(line, ':');
  return fields;
}

// The first line that has this id or, if `wanted` is no number, this name.
inline std::optional<AccountLine> find_account_line(std::string_view file, std::string_view wanted) {
  const std::optional<uint32_t> number = parse_id(wanted);
  while (!file.empty()) {
    const AccountLine line = take_account_line(file);
    const std::optional<uint32_t> id = parse_id(line[2]);
    if (id && (number ? id == number : line[0] == wanted)) return line;
  }
  return std::nullopt;
}

struct Account {
  uint32_t uid = 0;
  uint32_t gid = 0;
  // These lie in the files' text. They are empty for a number that /etc/passwd lacks.
  std::string_view name;
  std::string_view home;
  bool has_own_groups = false;  // Unless a group was named, it is also in those that list it.

  // `user` is NAME or UID, and may go on with :GROUP or :GID. It is read as Docker does, but root always exists.
  static std::optional<Account> find(std::string_view user, std::string_view passwd, std::string_view groups) {
    std::string_view group = user;
    user = take_until(group, ':');
    Account account{.name = "root", .home = "/root"};
    if (const auto line = find_account_line(passwd, user)) {
      const auto& [name, password, uid, gid, comment, home] = *line;
      account = {parse_id(uid).value_or(0), parse_id(gid).value_or(0), name, home, group.empty()};
    } else if (user != "root" && user != "0") {
      const std::optional<uint32_t> uid = parse_id(user);
      if (!uid) return std::nullopt;
      account = {.uid = *uid};
    }
    if (group.empty()) return account;
    const auto line = find_account_line(groups, group);
    const std::optional<uint32_t> gid = parse_id(line ? (*line)[2] : group == "root" ? "0" : group);
    if (!gid) return std::nullopt;
    account.gid = *gid;
    return account;
  }

  template <class Visit>
  void for_each_other_group(std::string_view groups, const Visit& visit) const {
    while (has_own_groups && !groups.empty()) {
      const AccountLine line = take_account_line(groups);
      const std::optional<uint32_t> id = parse_id(line[2]);
      for (std::string_view members = line[3]; id && id != gid && !members.empty();) {
        if (take_until(members, ',') == name) visit(*id);
      }
    }
  }
};

}  // namespace entomb
