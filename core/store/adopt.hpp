#pragma once

#include "core/base/digest.hpp"
#include "core/store/destination.hpp"
#include "core/store/quarantine.hpp"

namespace entomb {

// Hands all of an artifact's bytes to the sink.
using ArtifactReader = std::function<Result<>(const Artifact&, const ByteSink&)>;

// Writes artifacts beneath a folder, never through a link in it. Each file appears whole and verified, or not at all.
// Nothing is written if a file with other content is in the way; one with the same content counts as done, so a run
// that was cut short can be repeated. Files from the job's home go to _home/, and those with an absolute path to
// _root/.
Result<> write_artifacts(const std::vector<Artifact>& artifacts, const ArtifactReader& read, const Destination& to);

// Writes a job's files from a local store, and marks them adopted.
Result<Manifest> adopt(Quarantine& store, const std::string& job, const std::optional<std::string>& principal,
                       const Destination& to);

}  // namespace entomb
