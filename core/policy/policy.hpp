#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/job/permit.hpp"
#include "core/job/request_fields.hpp"
#include "core/net/target.hpp"

namespace entomb {

struct Verb {
  struct Parameter {
    std::vector<std::string> choices;  // Globs. Without any, whatever does not begin with '-'.
    std::optional<std::string> otherwise;
  };

  GivenRequest fields;  // An argv element "{NAME}" stands for a parameter.
  std::map<std::string, Parameter> params;
  std::vector<std::string> accepts;  // The caller's fields that it takes, such as "stdin" or "env.CI".
};

// What a principal may do. All else is denied.
struct Grants {
  std::optional<uint64_t> uid;
  std::vector<std::string> acts_for;
  std::vector<std::string> verbs;
  bool argv = false;
  // Paths without links, or URLs among the repos, which may hold globs. Each covers all beneath it.
  std::vector<std::string> repos;
  std::vector<std::string> inputs;
  std::vector<std::string> mounts;
  std::vector<std::string> scratch;
  std::vector<std::string> network;
  AllowList network_rules = AllowList(network);  // The same, parsed.
  std::vector<std::string> warm;                 // Globs of the Python modules that it may have preloaded.
  std::vector<std::string> images;               // Globs of stored names, and docker:// references.
  std::vector<std::string> image_paths;          // The entries of `images` in the file that are paths.
  bool root = false;
  bool partner = false;  // Its jobs may have one, and so take twice its ceilings.
  // Globs of the names that it may give.
  std::vector<std::string> save;
  std::vector<std::string> caches;
  std::vector<std::string> groups;
  std::vector<std::string> volumes;
  // For each glob of its own caches, globs of the principals that may read them.
  std::map<std::string, std::vector<std::string>> share_caches;
  std::vector<std::string> waive;  // Names of controls.
  GivenRequest max;                // A limit that is not given here may not be raised above its default.
  HelperLimits git;
  std::optional<Size> max_stored;    // Of the quarantine. Unset: half of it.
  std::optional<Size> max_images;    // Of the store of images and caches. Unset: half of what the others leave.
  uint64_t max_events = 30'000'000;  // In the audit trail.
  uint64_t max_jobs = UINT32_MAX;
  uint64_t max_queued = 1000;
  uint64_t max_open = 0;  // Open sandboxes.
  bool audit = false;     // May read every principal's audit events.
  // The keys that its entry has in the file, so that a denial can say whether to add a line or to change one.
  std::set<std::string, std::less<>> written_keys;
};

// What the operator adds to a fetch from a URL.
struct RemoteAccess {
  std::string credential;
  std::vector<std::string> addresses;
};

struct Policy {
  std::map<std::string, Verb> verbs;
  std::map<std::string, Grants> principals;    // A name may be a glob.
  std::map<std::string, RemoteAccess> repos;   // By a URL, which covers all beneath it.
  std::map<std::string, RemoteAccess> images;  // Likewise, by a docker:// reference.
  // Indexes of `principals`.
  std::map<uint64_t, std::string> names_by_uid;
  std::vector<std::string> globs;

  // From the entry of that name, or else the longest glob that matches it. Null if there is none.
  [[nodiscard]] const Grants* grants_of(const std::string& principal) const;
  [[nodiscard]] std::optional<std::string> name_of(uint64_t uid) const;
};

// An error names the line.
Result<Policy> parse_policy(std::string_view text);
Result<Policy> load_policy(const std::string& path);

// The word in a verb's `accepts` that covers this field.
std::string_view accepted_as(const RequestField& field);

bool matches_any(const std::vector<std::string>& globs, const std::string& name);

// The path as grants hold it. This blocks. It is empty, and so matches no grant, if a folder cannot be searched.
std::string without_links(const std::string& path);

}  // namespace entomb
