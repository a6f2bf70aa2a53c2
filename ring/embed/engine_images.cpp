// The calls of an Engine on stored images.

#include "core/base/digest.hpp"
#include "core/job/image_ref.hpp"
#include "ring/embed/engine_thread.hpp"
#include "sandbox/image/image_json.hpp"

namespace entomb {
namespace {

using Outcome = Result<Trees::Stored>;

Trees::Client client_for(Request request) {
  Permit permit;
  permit.helpers.wall = request.limits.wall.is_given() ? request.limits.wall.get() : std::chrono::hours(1);
  return {std::make_shared<const Request>(std::move(request)), std::move(permit)};
}

// Keeps the work's ticket, which only the loop may drop, until the work has ended.
void keep_until_done(const std::function<Ticket(Trees::Receiver)>& start, std::function<void(Outcome)> done) {
  const auto ticket = std::make_shared<Ticket>();
  *ticket = start([ticket, done = std::move(done)](Outcome outcome) {
    done(in_field("image", ErrorCode::image_failed, std::move(outcome)));
    ticket->reset();
  });
}

// The loop must not wait for the caller's fd. So a worker writes to that, and the helper's output is paused meanwhile.
class BlockDrain : public std::enable_shared_from_this<BlockDrain> {
 public:
  BlockDrain(Supervisor& supervisor, std::string helper, int fd)
      : supervisor_(supervisor), helper_(std::move(helper)), fd_(fd) {}

  void add(std::string_view bytes) {
    waiting_ += bytes;
    if (!is_writing_) go_on();
  }
  void finish(std::function<void(const Result<>&)> done) {
    done_ = std::move(done);
    if (!is_writing_) go_on();
  }

 private:
  void go_on() {
    is_writing_ = written_ && !waiting_.empty();
    supervisor_.pause_output(helper_, Stream::out, is_writing_);
    if (!written_) supervisor_.cancel(helper_);
    if (!is_writing_) return done_ ? std::exchange(done_, {})(written_) : void();
    supervisor_.workers().run(
        [fd = fd_, bytes = std::exchange(waiting_, {})] { return write_all(fd, bytes, "the archive"); },
        [self = shared_from_this()](const Result<>& written) {
          self->written_ = written;
          self->go_on();
        });
  }

  Supervisor& supervisor_;
  std::string helper_;
  int fd_;
  std::string waiting_;
  bool is_writing_ = false;
  Result<> written_ = success();
  std::function<void(const Result<>&)> done_;
};

}  // namespace

Result<std::string> Engine::pull(Request source, const std::string& name) {
  resolve_paths(source);
  ENTOMB_TRY(check_pull(source));
  ENTOMB_TRY(check_stored_name("name", name));
  const auto start = [&](Supervisor& supervisor, std::function<void(Outcome)> done) {
    keep_until_done(
        [&](Trees::Receiver receiver) {
          return supervisor.trees().pull(client_for(source), name, std::move(receiver));
        },
        std::move(done));
  };
  ENTOMB_LET(const Trees::Stored stored, thread_->await<Outcome>(start));
  return stored.tree->digest;
}

Result<std::string> Engine::inspect_image(const std::string& name, const std::string& principal) {
  ENTOMB_LET(const json::value image,
             entomb::inspect_image({.principal = principal, .image = name}, thread_->tree_store(), {}));
  return json_text(image);
}

Result<> Engine::export_image(const std::string& name, int fd, const std::string& principal) {
  const auto start = [&](Supervisor& supervisor, const std::function<void(Outcome)>& done) {
    const std::string helper = random_hex(10);
    const auto drain = std::make_shared<BlockDrain>(supervisor, helper, fd);
    Trees::Client client = client_for({.principal = principal, .image = name});
    client.on_output = std::bind_front(&BlockDrain::add, drain);
    keep_until_done(
        [&](Trees::Receiver receiver) {
          return supervisor.trees().export_image(client, "", helper, std::move(receiver));
        },
        [drain, done](const Outcome& outcome) {
          drain->finish([outcome, done](const Result<>& written) { done(written ? outcome : written.error()); });
        });
  };
  ENTOMB_TRY(thread_->await<Outcome>(start));
  return success();
}

Result<Size> Engine::prune_images() { return thread_->tree_store().prune(std::nullopt); }

}  // namespace entomb
