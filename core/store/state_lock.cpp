#include "core/store/state_lock.hpp"

#include <sys/file.h>

#include "core/base/file_lock.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/store/database.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<StateLock> StateLock::open(const std::string& state) {
  ENTOMB_TRY(make_state_folder(state));
  StateLock lock;
  lock.state_ = state;
  ENTOMB_LET(lock.supervisor_, open_at(AT_FDCWD, state + "/supervisor.lock", O_RDWR | O_CREAT, 0600));
  ENTOMB_LET(lock.processes_, open_at(AT_FDCWD, state + "/processes.lock", O_RDWR | O_CREAT, 0600));
  return lock;
}

Result<> StateLock::acquire() {
  if (::flock(supervisor_.get(), LOCK_EX | LOCK_NB) < 0) {
    return make_error(ErrorCode::state_in_use,
                      "another Entomb keeps the records in {}; use its --socket, or another --state", quote(state_));
  }
  if (lock_within(processes_.get(), lock_patience)) return success();
  if (errno != EWOULDBLOCK) return os_error("cannot lock " + quote(state_));
  return make_error(ErrorCode::state_in_use, "processes of an earlier Entomb still hold {}",
                    quote(state_ + "/processes.lock"))
      .with_fix("try again; if its entomb-keeper has been stopped, resume that");
}

Fd StateLock::for_launcher() const { return Fd(::fcntl(processes_.get(), F_DUPFD_CLOEXEC, 3)); }

}  // namespace entomb
