#pragma once

#include <sys/types.h>

#include <functional>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

using Work = std::function<Result<>()>;

// A new user namespace. `write_maps` is given a process that is in it.
Result<Fd> make_user_namespace(const std::function<Result<>(pid_t)>& write_maps);
// Writes both maps of such a process.
Result<> write_id_maps(pid_t process, std::string_view uids, std::string_view gids);

// Does `work` with every capability of a user namespace that this user owns, and so with the right to read and remove
// the files of all its ids. Root has those rights anyway, and stays where it is.
//
// No thread can enter a user namespace. So the work is done by a process that shares this one's memory and fds, while
// the calling thread waits.
Result<> in_user_namespace(const Fd& user_namespace, const Work& work);

}  // namespace entomb
