#include "sandbox/supervisor/reports/denials.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/base/format.hpp"
#include "core/net/target.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/reports/denial_advice.hpp"
#include "sandbox/wire/wire.hpp"

namespace entomb {
namespace {

using ClueKind = wire::Clue::Kind;

// The best sign of a cause is that the job complains of it. Next comes how badly it seemed to want the thing.
namespace weight {
constexpr int named_in_full = 100;
constexpr int named = 30;
constexpr int connection = 60;
constexpr int program = 60;
constexpr int unreadable = 50;
constexpr int file = 40;
constexpr int write = 35;
constexpr int call = 30;
constexpr int probe = 25;
constexpr int unconfirmed = -45;  // The host may not have it either.
constexpr int routine = -100;
}  // namespace weight

class Ranking {
 public:
  Ranking(const Request& request, const JobResult& result, const HostAccess& access)
      : request_(request), access_(access) {
    constexpr size_t searched = size_t{32} << 10;
    for (const Output* output : {&result.out, &result.err})
      said_.append(output->kept, output->kept.size() - std::min(output->kept.size(), searched)).push_back('\n');
    if (result.error) said_ += result.error->message;
  }

  void add(const WitnessedClue& witnessed) {
    const auto& [clue, text] = witnessed;
    const std::string words(text.begin(), std::ranges::find(text, '\0'));
    if (clue.kind == ClueKind::call) return add_call(clue);
    if (clue.kind == ClueKind::lookup) return add_lookup(clue, words);
    const bool is_binding = clue.kind == ClueKind::binding || clue.kind == ClueKind::foreign_binding;
    if (clue.kind != ClueKind::connection && !is_binding) return add_path(clue, words);
    Address address;
    std::memcpy(address.bytes.data(), text.data(), address.bytes.size());
    const Target target = Target::at(address, static_cast<uint16_t>(clue.number));
    is_binding ? add_binding(clue, target) : add_connection(clue, target);
  }

  // Before any clue is added. A connection to such a port was meant for the job's own server, and not for the host's.
  void note_own_port(uint32_t port) { own_ports_.insert(port); }

  void add(const NetworkUse& use) {
    if (use.allowed || use.fetch) return;
    if (use.target.find(':') == std::string::npos)
      return add_lookup({.count = use.connections, .last_seen = UINT64_MAX}, use.target);
    const bool is_unlisted = Target::parse(use.target) && use.reason == not_among_allowed_targets;
    const std::string host = use.target.substr(0, use.target.rfind(':'));
    keep({"network", use.target, use.connections, is_unlisted ? "--allow " + shell_word(use.target) : use.reason},
         weight::connection + (mentions(host) ? weight::named_in_full : 0), UINT64_MAX);
  }

  std::vector<Denial> finish() && {
    constexpr size_t most_listed = 50;
    std::ranges::sort(entries_, std::greater(),
                      [](const Entry& entry) { return std::pair(entry.score, entry.last_seen); });
    std::vector<Denial> denials;
    for (Entry& entry : entries_) {
      const auto same = std::ranges::find(denials, entry.denial.what, &Denial::what);
      if (same != denials.end()) {
        same->count += entry.denial.count;
      } else if (denials.size() < most_listed) {
        denials.push_back(std::move(entry.denial));
      }
    }
    return denials;
  }

 private:
  struct Entry {
    Denial denial;
    int score;
    uint64_t last_seen;
  };

  void keep(Denial denial, int score, uint64_t last_seen) {
    if (score < weight::routine / 3) denial.fix += " (probably harmless)";
    entries_.push_back({std::move(denial), score, last_seen});
  }

  // As a whole word or path, and not as the start or the end of a longer one.
  [[nodiscard]] bool mentions(const std::string& text, std::string_view may_precede = "/") const {
    const auto is_part = [](char character) {
      return std::isalnum(character & 0xff) != 0 || std::strchr("_-/", character) != nullptr;
    };
    for (size_t at = said_.find(text); !text.empty() && at != std::string::npos; at = said_.find(text, at + 1)) {
      const bool begins = at == 0 || !is_part(said_[at - 1]) || may_precede.find(said_[at - 1]) != std::string::npos;
      const size_t end = at + text.size();
      if (begins && (end == said_.size() || !is_part(said_[end]) || (said_[end] == '/' && text[0] != '/'))) return true;
    }
    return false;
  }

  void add_call(const wire::Clue& clue) {
    const auto [name, fix, is_routine] = advise_on_call(clue.number);
    const int score = weight::call + (mentions(name) ? weight::named_in_full : is_routine ? weight::routine : 0);
    keep({"call", name, clue.count, fix}, score, clue.last_seen);
  }

  void add_path(const wire::Clue& clue, const std::string& path) {
    const std::string name = path.substr(path.rfind('/') + 1);
    const bool is_named = name.size() >= 2 && mentions(name);
    const auto advice = advise_on_path(clue.kind, path, is_named, access_);
    if (!advice) return;
    constexpr int by_kind[] = {weight::program, weight::file, weight::probe, weight::unreadable, weight::write};
    int score = by_kind[static_cast<size_t>(clue.kind)] + (advice->is_confirmed ? 0 : weight::unconfirmed);
    score += mentions(path, "")   ? weight::named_in_full
             : advice->is_routine ? weight::routine
             : is_named           ? weight::named
                                  : 0;
    keep({"path", printable(advice->path), clue.count, advice->fix}, score, clue.last_seen);
  }

  static std::string fix_for(const Target& target) { return "--allow " + shell_word(target.text()); }

  void add_binding(const wire::Clue& clue, const Target& target) {
    constexpr uint16_t first_free_port = 1024;
    std::string fix;
    if (clue.kind == ClueKind::foreign_binding) {
      fix = "no flag: the job has no such address, so have it listen on 127.0.0.1 or 0.0.0.0";
    } else if (target.port != 0 && target.port < first_free_port && !request_.names_user()) {
      fix = "--user root, or have it listen on a port of 1024 or more";
    } else {
      return;
    }
    keep({"network", "listening on " + target.text(), clue.count, fix},
         weight::connection + (mentions("bind") || mentions(std::to_string(target.port)) ? weight::named_in_full : 0),
         clue.last_seen);
  }

  void add_connection(const wire::Clue& clue, const Target& target) {
    const bool is_named = mentions(target.host) || mentions(std::to_string(target.port));
    // Most connections on the loopback reach the job's own servers.
    const bool was_refused =
        is_named && (mentions("refused") || mentions("ECONNREFUSED") || mentions("Failed to connect"));
    const bool is_local = target.is_loopback() || target.host == "0.0.0.0" || target.host == "::";
    if (is_local && own_ports_.contains(target.port)) return;
    // The supervisor has seen the connections that left a sandbox with a network, and knows their names.
    if (is_local ? AllowList(request_.network.allow).names(target) : request_.network.is_wanted()) return;
    if (target.port == 0 || (is_local && (!was_refused || target.port == 53 || target.port == wire::proxy_port)))
      return;
    keep({"network", target.text(), clue.count, fix_for(target)}, weight::connection + (is_named ? weight::named : 0),
         clue.last_seen);
  }

  // A lookup has no port, so that is guessed from what the job printed.
  void add_lookup(const wire::Clue& clue, const std::string& name) {
    const bool is_plain = said_.find("http://" + name) != std::string::npos ||
                          std::ranges::any_of(request_.argv, [&](const std::string& word) {
                            return word.find("http://" + name) != std::string::npos;
                          });
    const auto target = Target::parse(name, is_plain ? 80 : 443);
    if (!target || name.ends_with(".arpa")) return;
    const bool may_be_member = !request_.network.group.empty() && name.find('.') == std::string::npos;
    const std::string fix =
        may_be_member ? "start a member of the group with --hostname " + shell_word(name) : fix_for(target.value());
    keep({"network", target.value().host, clue.count, fix},
         weight::connection + (mentions(name) ? weight::named_in_full : 0), clue.last_seen);
  }

  const Request& request_;
  const HostAccess& access_;
  std::string said_;  // The end of the job's output.
  std::set<uint32_t> own_ports_;
  std::vector<Entry> entries_;
};

}  // namespace

std::vector<Denial> rank_denials(const std::vector<WitnessedClue>& clues, const Request& request,
                                 const JobResult& result, const HostAccess& access) {
  Ranking ranking(request, result, access);
  for (const auto& [clue, text] : clues) {
    if (clue.kind == ClueKind::binding) ranking.note_own_port(clue.number);
  }
  for (const WitnessedClue& clue : clues) ranking.add(clue);
  for (const NetworkUse& use : result.network) ranking.add(use);
  return std::move(ranking).finish();
}

}  // namespace entomb
