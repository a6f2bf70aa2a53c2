#include "ring/supervisor/checkout_cache.hpp"

#include <sys/statvfs.h>

#include <algorithm>
#include <map>

namespace entomb {
namespace {

// The kernel's memory for a file's inode and name, which an empty file takes too.
constexpr uint64_t bytes_per_inode = 1024;

}  // namespace

std::optional<Checkout> CheckoutCache::find(const std::string& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found);
  return found->checkout;
}

void CheckoutCache::add(const std::string& key, const std::string& principal, const Checkout& checkout) {
  // One in a scratch folder is shared only among the jobs that were waiting for it.
  struct statvfs tmpfs{};
  if (checkout.files->scratch || ::fstatvfs(checkout.files->workspace.get(), &tmpfs) < 0) return;
  const uint64_t bytes =
      (tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_frsize + (tmpfs.f_files - tmpfs.f_ffree) * bytes_per_inode;
  if (bytes > capacity_.bytes) return;
  entries_.push_front({key, principal, checkout, bytes});
  while (evict_one()) {
  }
}

bool CheckoutCache::evict_one() {
  uint64_t bytes = 0;
  for (const Entry& entry : entries_) bytes += entry.bytes;
  const bool too_large = bytes > capacity_.bytes;
  if (!too_large && entries_.size() <= most_entries_) return false;
  std::map<std::string, uint64_t> held;
  for (const Entry& entry : entries_) held[entry.principal] += too_large ? entry.bytes : 1;
  // From the back, so that of equals the one used longest ago is found first.
  const auto victim = std::ranges::max_element(entries_.rbegin(), entries_.rend(), {},
                                               [&](const Entry& entry) { return held[entry.principal]; });
  entries_.erase(std::next(victim).base());
  return true;
}

}  // namespace entomb
