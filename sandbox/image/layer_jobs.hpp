#pragma once

#include "core/job/job_result.hpp"
#include "core/job/permit.hpp"
#include "core/store/tree_store.hpp"
#include "core/text/json.hpp"
#include "sandbox/git/git_remote.hpp"
#include "sandbox/helper/answer.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"

// What all helpers that run the layer tool have in common.
namespace entomb {

// It takes its principal and its waivers from `parent`, the request that it works for.
struct LayerWork {
  const Request& parent;
  const HelperLimits& limits;
  const JobIdentity& identity;

  // It is root, in order to read and write files of any owner and mode. `order` is as its task wants it.
  [[nodiscard]] HelperJob job(const char* task, const json::object& order) const;
  // The same, for a task that writes new layers, of `most` in all, into the draft.
  [[nodiscard]] HelperJob job(const char* task, json::object order, const std::string& draft, Size most) const;
};

// The lowest `count` layers of a tree, as one read-only folder.
SandboxSpec::Attachment attachment_of(const Tree& tree, std::string field, std::string to, size_t count = SIZE_MAX);

// Why such a helper has failed. If it met its `most`, the code is `too_large`.
Error failure_of(const JobResult& helper, const HelperAnswer& answer);

// The layers that it has written. Each has the digest of its files as its key, if they were hashed.
Result<std::vector<Layer>> layers_in(const HelperAnswer& answer, const JobIdentity& identity);

// It prints the archive on stdout. `tag` is the name that the image has there, and may be empty.
HelperJob export_job(const LayerWork& work, const HeldTree& image, const std::string& tag);

}  // namespace entomb
