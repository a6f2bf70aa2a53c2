#pragma once

#include "core/job/build_request.hpp"
#include "core/job/file_piece.hpp"
#include "core/job/request_fields.hpp"
#include "core/store/audit_event.hpp"

namespace entomb {

enum class Method {
  submit,
  run,
  observe,
  wait,
  logs,
  cancel,
  list,
  read,
  adopt,
  discard,
  stats,
  audit,
  write,
  open,
  exec,
  put,
  get,
  close,
  images,
  caches,
  remove_image,
  remove_cache,
  resize,
  snapshot,
  fork,
  pull,
  inspect_image,
  export_image,
  prune_images,
  network,
  forward,
  build,
  activity,
  abandon
};

std::string_view name_of(Method method);

// A client's call, as read from one line of the control socket. Nothing after this looks at its JSON again.
struct Message {
  struct Params {
    Method method = Method::stats;
    size_t size = 0;  // Of the whole line.
    std::string as;
    std::string id;
    std::string key;
    std::string job;                       // In place of those two: either, or the start of an id.
    std::optional<std::string> principal;  // Whose images, caches or events.
    std::string artifact;
    std::string name;  // Of an image or a cache, or of the jobs to be listed.
    std::string user;  // Of a put or a get.
    std::string tag;   // Of an export.
    std::string call;  // The id, as JSON, of the call to be abandoned.
    bool guest = false;
    bool all = false;     // Every principal's jobs, images or caches.
    bool usable = false;  // With the operator's images that the principal may run.
    // No client sets this. The server does, with `as`, once it has let its own user act for that principal.
    bool is_operators = false;
    bool usage = false;
    bool detach = false;
    bool stream = false;
    bool announce = false;
    bool interactive = false;
    bool wait = true;
    bool follow = false;
    bool tied = false;
    bool end = false;
    std::vector<std::string> retry;
    std::vector<std::string> allow;  // A sandbox's new rules.
    uint64_t port = 0;               // These two are of a forward.
    uint64_t local_port = 0;
    uint64_t offset = 0;
    uint64_t limit = 100;
    int64_t before = INT64_MAX;
    TerminalSize terminal;  // Of a resize.
    AuditFilter filter;
    BuildRequest build;
    GivenRequest request;
    // What is wrong with the request. That is a refusal, which is audited, and not a fault of the message.
    std::optional<Error> request_error;
    std::string bytes;              // Of a write.
    std::string path;               // Of a get.
    std::vector<FilePiece> pieces;  // Of a put.
  };

  std::string id;                          // JSON. Empty for a notification.
  Result<std::shared_ptr<Params>> params;  // Or what is wrong with the line.
};

// Takes time in proportion to the line, and touches nothing else.
Message read_message(std::string_view line);

}  // namespace entomb
