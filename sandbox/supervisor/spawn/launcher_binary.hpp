#pragma once

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

// The launcher's executable, from the copy inside this library. It is sealed, because a job can have the runner
// execute its own /proc/self/exe.
Result<Fd> make_launcher_binary();

}  // namespace entomb
