#pragma once

#include "sandbox/supervisor/specs/helper_job.hpp"

namespace entomb {

// Equal for two helpers only if either can do the work of both. It is a digest of the whole request and of every
// attachment, so no field can be forgotten. `circumstances` are all else that decides the outcome, or who may have it.
// A credential in the request goes into the digest unsalted, so never show or store a key.
std::string key_of(const HelperJob& job, const std::vector<std::string>& circumstances);

}  // namespace entomb
