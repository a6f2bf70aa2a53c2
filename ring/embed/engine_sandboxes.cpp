// The calls of an Engine on open sandboxes.

#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/store/piece_sender.hpp"
#include "core/store/piece_writer.hpp"
#include "ring/embed/engine_thread.hpp"

namespace entomb {
namespace {

using Post = std::function<void(std::function<void(Supervisor&)>)>;

PieceSender sender_to(const std::string& sandbox, const Post& post, const std::string& user) {
  return PieceSender([sandbox, post, user](std::vector<FilePiece> pieces) {
    const auto outcome = std::make_shared<std::promise<Result<>>>();
    auto future = outcome->get_future();
    post([&, outcome](Supervisor& supervisor) {
      supervisor.put(sandbox, std::move(pieces), [outcome](Result<> done) { outcome->set_value(std::move(done)); },
                     {.user = user});
    });
    return future.get();
  });
}

// Carries the pieces of a get from the loop, which must not wait for a disk, to the caller's thread.
class Download : public std::enable_shared_from_this<Download> {
 public:
  using Take = std::function<Result<>(const FilePiece&)>;

  Result<> run(const Post& post, const std::string& sandbox, const std::string& path, const Take& take) {
    ENTOMB_TRY(check_sandbox_path("path", path));
    const auto self = shared_from_this();
    post([self, sandbox, path](Supervisor& supervisor) { self->start(supervisor, sandbox, path); });
    Result<> taken = success();
    for (;;) {
      std::unique_lock lock(mutex_);
      news_.wait(lock, [this] { return !pieces_.empty() || outcome_; });
      if (pieces_.empty()) return taken ? *outcome_ : taken;
      const std::vector<FilePiece> pieces = std::exchange(pieces_, {});
      lock.unlock();
      for (auto piece = pieces.begin(); taken && piece != pieces.end(); ++piece) taken = take(*piece);
      post([self, failed = !taken](Supervisor& supervisor) {
        failed ? supervisor.cancel(self->id_) : supervisor.pause_output(self->id_, Stream::out, false);
      });
    }
  }

 private:
  static constexpr size_t most_waiting_pieces = 32;

  void start(Supervisor& supervisor, const std::string& sandbox, const std::string& path) {
    const auto self = shared_from_this();
    const auto on_piece = [self, &supervisor](FilePiece piece) {
      const std::lock_guard lock(self->mutex_);
      self->pieces_.push_back(std::move(piece));
      if (self->pieces_.size() >= most_waiting_pieces) supervisor.pause_output(self->id_, Stream::out, true);
      self->news_.notify_one();
    };
    id_ = supervisor.get(sandbox, path, on_piece,
                         [self](Result<> outcome) {
                           const std::lock_guard lock(self->mutex_);
                           self->outcome_ = std::move(outcome);
                           self->news_.notify_one();
                         },
                         {});
  }

  std::string id_;  // Only the loop uses it.
  std::mutex mutex_;
  std::condition_variable news_;
  std::vector<FilePiece> pieces_;
  std::optional<Result<>> outcome_;
};

}  // namespace

Result<std::string> Engine::open(Request request, Duration wall) {
  Request defaults = defaults_for_commands(request);
  request.limits.wall = wall;
  resolve_paths(request);
  return thread_->open(std::move(request), std::move(defaults));
}

Result<std::string> Engine::Thread::open(Request request, Request defaults, std::shared_ptr<const SandboxCopy> origin) {
  Request of_fork = as_fork(request);
  struct Outcomes {
    std::promise<Result<>> opened;
    std::promise<JobResult> ended;
    bool is_open = false;
  };
  const auto outcomes = std::make_shared<Outcomes>();
  auto opened = outcomes->opened.get_future();
  auto ended = outcomes->ended.get_future();
  JobHooks hooks;
  hooks.on_start = [outcomes] {
    outcomes->is_open = true;
    outcomes->opened.set_value(success());
  };
  hooks.on_result = [outcomes](JobResult result) {
    if (outcomes->is_open) return outcomes->ended.set_value(std::move(result));
    outcomes->opened.set_value(result.error.value_or(
        make_error(ErrorCode::sandbox_closed, "the sandbox ended as {} before it was open", name_of(result.verdict))));
  };
  std::string id =
      submit(std::move(request), {.kind = RequestKind::sandbox, .origin = std::move(origin)}, std::move(hooks));
  ENTOMB_TRY(opened.get());
  remember(id, {std::move(defaults), ended.share(), std::move(of_fork)});
  return id;
}

JobResult Engine::exec(const std::string& sandbox, Request command, int standard_input) {
  return thread_->run(std::move(command), {RequestKind::command, sandbox, standard_input});
}

std::string Engine::launch(const std::string& sandbox, Request command, int standard_input) {
  return thread_->launch(std::move(command), {RequestKind::command, sandbox, standard_input});
}

Result<> Engine::write(const std::string& sandbox, const std::string& path, std::string_view bytes,
                       const std::string& user) {
  ENTOMB_TRY(check_user(user));
  PieceSender sender = sender_to(sandbox, std::bind_front(&Thread::post, thread_.get()), user);
  ENTOMB_TRY(sender.send_bytes(bytes, path));
  return sender.finish();
}

Result<std::vector<std::string>> Engine::put(const std::string& sandbox, const std::string& host_path,
                                             const std::optional<std::string>& to, const std::string& user) {
  ENTOMB_TRY(check_user(user));
  PieceSender sender = sender_to(sandbox, std::bind_front(&Thread::post, thread_.get()), user);
  ENTOMB_TRY(sender.send_path(host_path, to));
  ENTOMB_TRY(sender.finish());
  return sender.left_out();
}

Result<std::string> Engine::read(const std::string& sandbox, const std::string& path) {
  std::string bytes;
  const auto take = [&](const FilePiece& piece) {
    bytes += piece.bytes;
    return expect_one_file(piece, path);
  };
  ENTOMB_TRY(std::make_shared<Download>()->run(std::bind_front(&Thread::post, thread_.get()), sandbox, path, take));
  return bytes;
}

Result<std::vector<std::string>> Engine::get(const std::string& sandbox, const std::string& path,
                                             const std::string& host_folder, bool overwrite) {
  PieceWriter writer({host_folder, overwrite}, path);
  const auto take = [&](const FilePiece& piece) { return writer.write(piece); };
  ENTOMB_TRY(std::make_shared<Download>()->run(std::bind_front(&Thread::post, thread_.get()), sandbox, path, take));
  return writer.left_out();
}

Result<std::string> Engine::snapshot(const std::string& sandbox, const std::string& name) {
  ENTOMB_TRY(check_stored_name("name", name));
  const auto take = [&](Supervisor& supervisor, Copied done) { supervisor.snapshot(sandbox, name, std::move(done)); };
  ENTOMB_LET(const SandboxCopy copy,
             in_field("save", ErrorCode::save_failed, thread_->await<Result<SandboxCopy>>(take)));
  return copy.trees.image->digest;
}

Result<std::string> Engine::fork(const std::string& sandbox) {
  ENTOMB_LET(const auto known, thread_->find(sandbox));
  const auto take = [&](Supervisor& supervisor, Copied done) { supervisor.snapshot(sandbox, "", std::move(done)); };
  ENTOMB_LET(SandboxCopy copy, in_field("fork", ErrorCode::save_failed, thread_->await<Result<SandboxCopy>>(take)));
  return thread_->open(known->of_fork, known->defaults, std::make_shared<const SandboxCopy>(std::move(copy)));
}

Result<> Engine::set_network(const std::string& sandbox, const std::vector<std::string>& allow) {
  ENTOMB_TRY(check_rules(allow));
  return thread_->await<Result<>>(
      [&](Supervisor& supervisor, const auto& done) { done(supervisor.set_rules(sandbox, allow)); });
}

Result<uint16_t> Engine::forward(const std::string& sandbox, uint16_t port, uint16_t local_port) {
  return thread_->await<Result<uint16_t>>(
      [&](Supervisor& supervisor, const auto& done) { done(supervisor.forward(sandbox, {port, local_port})); });
}

void Engine::stop_forwarding(const std::string& sandbox, uint16_t local_port) {
  thread_->await<bool>([&](Supervisor& supervisor, const auto& done) {
    supervisor.stop_forwarding(sandbox, local_port);
    done(true);
  });
}

JobResult Engine::close(const std::string& sandbox) { return close(sandbox, ""); }

JobResult Engine::close(const std::string& sandbox, const std::string& save) {
  const auto known = thread_->find(sandbox);
  if (!known) return refusal({}, known.error());
  if (const auto valid = save.empty() ? success() : check_stored_name("save", save); !valid)
    return refusal({}, valid.error());
  const auto closing = thread_->await<Result<>>(
      [&](Supervisor& supervisor, const auto& decided) { supervisor.close(sandbox, save, decided); });
  if (!closing && !closing.error().is(ErrorCode::sandbox_closed)) return refusal({}, closing.error());
  JobResult result = known.value()->result.get();
  if (!closing && !result.error) result.error = closing.error();
  thread_->forget(sandbox);
  return result;
}

}  // namespace entomb
