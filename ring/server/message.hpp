#pragma once

#include "core/job/request_fields.hpp"
#include "core/store/audit_event.hpp"
#include "core/text/json.hpp"

namespace entomb {

// A client's call, as read from one line of the control socket.
struct Message {
  struct Params {
    std::string as;
    std::string id;
    std::string key;
    std::string artifact;
    bool detach = false;
    bool stream = false;
    bool announce = false;
    bool follow = false;
    bool tied = false;
    uint64_t offset = 0;
    uint64_t limit = 100;
    AuditFilter filter;
    GivenRequest request;
    // What is wrong with the request. That is a refusal, which is audited, and not a fault of the message.
    std::optional<Error> request_error;
  };

  std::string id;  // JSON. Empty for a notification.
  std::string method;
  Result<Params> params;  // Or what is wrong with the line.
};

// Takes time in proportion to the line, and touches nothing else.
Message read_message(std::string_view line);

}  // namespace entomb
