#pragma once

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

// The executables that lie inside this library. Each copy is sealed, because a job can have the runner execute its own
// /proc/self/exe.
namespace entomb {

Result<Fd> make_launcher_binary();
// See sandbox/layer_tool/order.hpp.
Result<Fd> make_layer_tool_binary();

}  // namespace entomb
