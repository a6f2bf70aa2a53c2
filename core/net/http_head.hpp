#pragma once

#include <string>
#include <string_view>

#include "core/base/result.hpp"

// The heads of the HTTP messages that pass the proxy. Bodies pass unread.
namespace entomb {

constexpr size_t longest_head = size_t{32} << 10;

// Where the empty line that ends a head ends, or 0. The first `searched` bytes are known to hold none.
size_t end_of_head(std::string_view bytes, size_t searched = 0);

struct ProxyRequest {
  std::string authority;  // As the client wrote it, and not checked.
  bool tunnel = false;
  // For the server, unless it is a tunnel. It names no other host than `authority`, and asks for no second request.
  std::string head;
};
Result<ProxyRequest> read_proxy_request(std::string_view head);

struct ServerResponse {
  bool interim = false;  // Another head follows.
  // Tells the client not to use the connection again, since its next request may be for another host.
  std::string head;
  unsigned status = 0;
};
Result<ServerResponse> read_server_response(std::string_view head);

// A whole response of the proxy's own. The reason is also in the status line, which is all that many clients show.
std::string proxy_response(int status, std::string_view reason);

}  // namespace entomb
