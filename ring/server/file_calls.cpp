#include "ring/server/file_calls.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

Result<Piece> read_artifact(Quarantine& store, const std::string& id, const std::string& principal,
                            const std::string& name, uint64_t offset) {
  constexpr uint64_t piece_size = uint64_t{1} << 20;
  ENTOMB_LET(const auto opened, store.open(id, name, principal));
  const uint64_t size = opened.artifact.size;
  offset = std::min(offset, size);
  std::string bytes(std::min(size - offset, piece_size), '\0');
  if (::pread(opened.file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) != std::ssize(bytes)) {
    return make_error(ErrorCode::state_failed, "the stored file is damaged");
  }
  return Piece{json_text(json::object{{"base64", to_base64(bytes)},
                                      {"size", size},
                                      {"digest", opened.artifact.digest},
                                      {"end", offset + bytes.size() == size}})};
}

bool is_on_record(const JobRecord& job) { return job.number != 0; }

// Returns whether that changed their state.
Result<bool> settle_in_store(Quarantine& store, const JobRecord& job, ArtifactState state) {
  const auto found = store.find(job.id, job.principal);
  if (!found) return found.error().is(ErrorCode::not_found) && !is_on_record(job) ? unknown_job(job.id) : found.error();
  ENTOMB_TRY(state == ArtifactState::discarded ? store.discard(job.id) : store.mark_adopted(job.id));
  const std::vector<Artifact>& before = found.value().artifacts;
  return !before.empty() && before.front().state != state;
}

}  // namespace

// Whether this is a failure to write that may pass, as a full disk does.
bool FileCalls::may_pass(const Result<>& outcome) const {
  return !outcome && outcome.error().is(ErrorCode::state_failed) && !book_.ledger().is_gone();
}

void FileCalls::if_allowed(const CallPtr& call, const Authority& authority, const JobRecord& job,
                           std::function<void()> then) {
  // Resolving the repository's path can block, so this runs on a worker.
  supervisor_.workers().run_if(
      !job.repo.empty(), [authority, verb = job.verb, repo = job.repo] { return authority.may_adopt(verb, repo); },
      [this, call, job, then = std::move(then)](const Result<>& allowed) {
        allowed ? then() : intake_.refuse(call, job.principal, allowed.error(), job.request_digest, job.id);
      },
      call->lane());
}

void FileCalls::read(const CallPtr& call, const Authority& authority, const JobRecord& job, const std::string& artifact,
                     uint64_t offset) {
  if (const auto room = intake_.check_trail(authority); !room)
    return intake_.refuse(call, job.principal, room.error(), job.request_digest, job.id);
  const auto read_it = [&store = supervisor_.store(), id = job.id, principal = job.principal, artifact, offset] {
    return read_artifact(store, id, principal, artifact, offset);
  };
  const AuditEvent event = event_for(job, "read", call->caller, formatted("{} from byte {}", quote(artifact), offset));
  // Bytes leave quarantine here, so the trail has it before they do.
  const auto on_noted = [this, call, read_it, event](const Result<>& noted) {
    if (may_pass(noted)) {
      AuditEvent late = event;
      late.detail += ", and perhaps more while the disk was full";
      book_.trail().insist("read " + event.job,
                           [this, late](Trail::Done done) { book_.ledger().note(late, std::move(done)); });
    } else if (!noted) {
      return call->fail(noted.error());
    }
    call->answer([this, read_it, lane = call->lane()](TakePiece take) {
      supervisor_.workers().run(read_it, std::move(take), lane);
    });
  };
  if_allowed(call, authority, job, [this, event, on_noted] { book_.trail().note(event, on_noted); });
}

void FileCalls::adopt(const CallPtr& call, const Authority& authority, const JobRecord& job) {
  if_allowed(call, authority, job, [this, call, job] { settle(call, job, ArtifactState::adopted); });
}

void FileCalls::discard(const CallPtr& call, const JobRecord& job) { settle(call, job, ArtifactState::discarded); }

void FileCalls::settle(const CallPtr& call, const JobRecord& job, ArtifactState state) {
  const auto attempt = [this, job, state, caller = call->caller, lane = call->lane()](const Trail::Done& done) {
    supervisor_.workers().run([&store = supervisor_.store(), job, state] { return settle_in_store(store, job, state); },
                              [this, job, state, caller, done](const Result<bool>& changed) {
                                if (!changed) return done(changed.error());
                                if (changed.value() && book_.ledger().durable() && !is_on_record(job))
                                  return book_.trail().note(event_for(job, state, caller), done);
                                book_.settle_artifacts(job, state, caller, done);
                              },
                              lane);
  };
  attempt([this, call, id = job.id, state, attempt](const Result<>& outcome) {
    if (!may_pass(outcome)) return call->conclude(outcome);
    book_.trail().insist(formatted("{} {}", artifact_state_names[static_cast<size_t>(state)], id), attempt);
    // An adopter has its files already. Whoever discards must know that they may still be there.
    call->conclude(state == ArtifactState::adopted ? success() : outcome);
  });
}

}  // namespace entomb
