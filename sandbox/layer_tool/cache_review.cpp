#include "sandbox/layer_tool/cache_review.hpp"

#include <algorithm>
#include <fstream>

#include "core/base/accounts.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/layers/node.hpp"
#include "core/text/text.hpp"

namespace entomb::layer_tool {
namespace {

using Change = CacheReview::Change;

// As sandbox/wire/given.hpp has it: INODE:BIRTH/SIZE/LINKS:MODIFIED/PATH.
std::string stamp_of(const LayerStack::Entry& entry, const std::string& path) {
  struct statx status{};
  ::statx(AT_FDCWD, entry.file.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status);
  const auto text_of = [](statx_timestamp time) {
    return formatted("{}.{}", static_cast<uint64_t>(time.tv_sec), time.tv_nsec);
  };
  return formatted("{}:{}/{}/{}:{}/{}", status.stx_ino, text_of(status.stx_btime), status.stx_size, status.stx_nlink,
                   text_of(status.stx_mtime), path);
}

// A file that was rewritten has kept its path. One that was moved has kept its inode, or else, if mv had to copy its
// folder, its size and its name. The path comes first.
std::array<std::string, 3> traits_in(std::string_view stamp) {
  const std::string_view inode = take_until(stamp, '/');
  const std::string_view size = take_until(stamp, '/');
  take_until(stamp, '/');
  return {formatted("/{}", stamp), std::string(inode), formatted("{} {}", size, split_last_name(stamp).second)};
}

bool have_same_bytes(const std::string& one, const std::string& other) {
  std::ifstream first(one, std::ios::binary);
  std::ifstream second(other, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return first && second && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

bool is_empty_file(const LayerStack::Entry& entry) {
  return S_ISREG(entry.status.st_mode) && entry.status.st_size == 0;
}

Result<Change> change_between(const std::optional<LayerStack::Entry>& before, const LayerStack::Entry& now) {
  if (!before || before->is_whiteout())
    return now.is_whiteout() ? Change::none : is_empty_file(now) ? Change::slight : Change::real;
  if (now.is_whiteout()) return is_empty_file(*before) ? Change::slight : Change::real;
  ENTOMB_LET(const Node old_node, Node::of(*before));
  ENTOMB_LET(const Node node, Node::of(now));
  const auto essence_of = [](const Node& of) {
    return std::tie(of.mode, of.uid, of.gid, of.size, of.target, of.attributes);
  };
  if (essence_of(old_node) != essence_of(node) || (node.size > 0 && !have_same_bytes(before->file, now.file)))
    return Change::real;
  const bool has_same_time =
      old_node.modified.tv_sec == node.modified.tv_sec && old_node.modified.tv_nsec == node.modified.tv_nsec;
  return has_same_time || now.is_folder() ? Change::none : Change::slight;
}

class Reviewer {
 public:
  Reviewer(const std::string& written, const LayerStack& before, std::string_view given)
      : written_({written}), before_(before) {
    for (std::string& entry : split(given, '\0')) {
      auto& list = entry[0] == 't' ? missing_stamps_ : entry[0] == 'm' ? mount_points_ : given_;
      list.insert(&list == &given_ ? std::move(entry) : entry.substr(1));
    }
  }

  Result<CacheReview> run() {
    ENTOMB_TRY(review_folder(written_.top(), before_.top()));
    ENTOMB_TRY(check_given_files());
    return std::move(review_);
  }

 private:
  // Each of these two returns whether the job itself has put anything there.
  Result<bool> review_folder(const LayerStack::Folder& folder, const LayerStack::Folder& folder_before) {
    ENTOMB_LET(const std::vector<std::string> names, written_.list(folder));
    bool has_own = false;
    for (const std::string& name : names) {
      ENTOMB_LET(const bool is_own, review_entry(folder, folder_before, name));
      if (!is_own) review_.left_out.insert(folder.prefix + name);
      has_own |= is_own;
    }
    return has_own;
  }

  Result<bool> review_entry(const LayerStack::Folder& folder, const LayerStack::Folder& folder_before,
                            const std::string& name) {
    const std::string path = folder.prefix + name;
    ENTOMB_LET(const std::optional<LayerStack::Entry> entry, written_.find(folder, name));
    if (!entry) return false;
    const mode_t mode = entry->status.st_mode;
    if (entry->is_folder()) {
      ENTOMB_LET(const LayerStack::Folder inner, written_.enter(folder, name));
      ENTOMB_LET(const LayerStack::Folder inner_before, before_.enter(folder_before, name));
      ENTOMB_LET(const bool has_own, review_folder(inner, inner_before));
      const bool was_emptied = inner.is_opaque && !inner_before.layers.empty();
      if (was_emptied) review_.change = Change::real;
      if (given_.contains("d" + path)) return has_own || was_emptied;
    } else if (S_ISREG(mode) || S_ISLNK(mode)) {
      if (!missing_stamps_.empty() || !given_.empty()) note_stamp(stamp_of(*entry, path));
      if (given_.contains((S_ISREG(mode) ? "f" : "l") + path)) return false;
    }
    if (review_.change == Change::real) return true;
    ENTOMB_LET(const std::optional<LayerStack::Entry> before, before_.find(folder_before, name));
    ENTOMB_LET(const Change change, change_between(before, *entry));
    review_.change = std::max(review_.change, change);
    return true;
  }

  void note_stamp(const std::string& stamp) {
    if (missing_stamps_.erase(stamp) > 0) return;
    for (std::string& trait : traits_in(stamp)) own_traits_.insert(std::move(trait));
  }

  // Such a file may not be stored, and without it the job's other files would be a mixture of old and new.
  Result<> check_given_files() const {
    const auto refusal = [](std::string_view path) {
      return make_error(ErrorCode::system, "the job has rewritten or moved its input {} there", path)
          .with_fix("leave that out of the inputs");
    };
    for (const std::string& stamp : missing_stamps_) {
      const auto traits = traits_in(stamp);
      if (std::ranges::any_of(traits, [&](const std::string& trait) { return own_traits_.contains(trait); }))
        return refusal(traits[0].substr(1));
    }
    // A mount point cannot be removed, so one that is gone has been moved.
    const LayerStack now({written_.roots()[0], before_.roots().empty() ? written_.roots()[0] : before_.roots()[0]});
    for (const std::string& path : mount_points_) {
      ENTOMB_LET(const std::optional<LayerStack::Entry> entry, now.look_up(path));
      if (!entry) return refusal(path);
    }
    return success();
  }

  LayerStack written_;
  const LayerStack& before_;
  std::set<std::string> given_;           // A type and a path.
  std::set<std::string> missing_stamps_;  // Of the given files that have not been found as they were given.
  std::set<std::string> mount_points_;
  std::set<std::string> own_traits_;  // Of all other files.
  CacheReview review_;
};

}  // namespace

Result<CacheReview> CacheReview::make(const std::string& written, const LayerStack& before, std::string_view given) {
  return Reviewer(written, before, given).run();
}

}  // namespace entomb::layer_tool
