#include "core/store/spool.hpp"

#include "core/base/format.hpp"

namespace entomb {

void Spool::add(std::string_view bytes) {
  const std::lock_guard lock(adding_);
  unwritten_ += bytes;
}

size_t Spool::backlog() const {
  const std::lock_guard lock(adding_);
  return unwritten_.size();
}

Result<> Spool::write(std::string_view bytes) {
  if (!intake_) {
    ENTOMB_LET(Quarantine::Intake intake, store_.begin({}));
    ENTOMB_LET(file_, intake_.emplace(std::move(intake)).begin_file());
  }
  hash_.add(bytes);
  size_ += bytes.size();
  return write_all(file_.get(), bytes, "the quarantine");
}

void Spool::flush() {
  const std::lock_guard lock(writing_);
  std::string bytes;
  {
    const std::lock_guard swapping(adding_);
    bytes.swap(unwritten_);
  }
  if (outcome_) outcome_ = write(bytes);
}

Result<Spool::Finished> Spool::finish() {
  flush();
  const std::lock_guard lock(writing_);
  // A flush that has been waiting for a thread must find nothing to do.
  ENTOMB_TRY(std::exchange(outcome_, make_error(ErrorCode::ended, "it is finished")));
  std::string digest = hash_.finish();
  ENTOMB_TRY(intake_.value().keep_file(std::move(file_), digest));
  return Finished{std::move(intake_.value()), size_, std::move(digest)};
}

}  // namespace entomb
