#pragma once

#include "core/dockerfile/build_plan.hpp"
#include "core/store/tree.hpp"

namespace entomb {

// The name under which a COPY's or a RUN's tree is cached: a digest of all that decides its files. `trees` are those of
// the earlier steps, and `sources` is the digest of what it reads from the context or from a URL. No secret is in it.
std::string key_of_step(const dockerfile::Step& step, const std::vector<HeldTree>& trees, const Request& steps,
                        const std::string& sources);

}  // namespace entomb
