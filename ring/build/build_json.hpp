#pragma once

#include "core/job/build_request.hpp"
#include "core/text/fields.hpp"

// A build's params and notifications. See docs/protocol.md.
namespace entomb {

// These two leave out `steps`, which is the call's `request`.
json::object to_json(const BuildRequest& request);
void read_build(const Field& params, BuildRequest& request);

json::object to_json(const BuildEvent& event);
BuildEvent read_build_event(const Field& params);

json::object to_json(const std::string& name, const BuiltImage& image);

}  // namespace entomb
