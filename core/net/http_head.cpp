#include "core/net/http_head.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <set>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

namespace http = boost::beast::http;

// Clients take a head with bare line feeds, or with a status line that ends at its number. The parser takes neither.
std::string in_strict_form(std::string_view head, bool is_request) {
  std::string strict;
  while (!head.empty()) {
    std::string_view line = head.substr(0, head.find('\n'));
    head.remove_prefix(std::min(line.size() + 1, head.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    const bool lacks_reason = !is_request && strict.empty() && std::ranges::count(line, ' ') == 1;
    strict.append(line).append(lacks_reason ? " \r\n" : "\r\n");
  }
  return strict;
}

template <bool is_request>
Result<http::header<is_request>> parse_head(std::string_view given) {
  const std::string head = in_strict_form(given, is_request);
  http::parser<is_request, http::empty_body> parser;
  parser.header_limit(2 * longest_head);  // Each line may have grown by a byte.
  parser.body_limit(UINT64_MAX);
  boost::system::error_code error;
  parser.put(boost::asio::const_buffer(head.data(), head.size()), error);
  if (error) return make_error(ErrorCode::bad_http, "this is not HTTP/1: {}", error.message());
  return std::move(parser.release().base());
}

std::string_view view_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

std::string lower_case(std::string_view text) {
  return boost::to_lower_copy(std::string(text), std::locale::classic());
}

// The fields that `Connection` names, in lower case (RFC 9110, 7.6.1).
std::set<std::string> named_by_connection(const http::fields& fields) {
  std::set<std::string> names;
  for (auto [field, end] = fields.equal_range(http::field::connection); field != end; ++field) {
    for (const std::string& name : split(view_of(field->value()), ',')) names.insert(lower_case(trim(name)));
  }
  // The body passes as it is, so the fields that say where it ends must pass with it.
  names.erase("content-length");
  names.erase("transfer-encoding");
  return names;
}

// Without those that are about one connection.
std::string end_to_end(const http::fields& fields) {
  using enum http::field;
  constexpr std::array left_out{host, connection, keep_alive, proxy_connection, proxy_authorization, upgrade};
  const std::set<std::string> named = named_by_connection(fields);
  std::string text;
  for (const auto& field : fields) {
    const std::string_view name = view_of(field.name_string());
    if (std::ranges::count(left_out, field.name()) == 0 && !named.contains(lower_case(name)))
      text += formatted("{}: {}\r\n", name, view_of(field.value()));
  }
  return text;
}

}  // namespace

size_t end_of_head(std::string_view bytes, size_t searched) {
  for (size_t at = bytes.find('\n', searched); at != std::string_view::npos; at = bytes.find('\n', at + 1)) {
    if (bytes.substr(0, at).ends_with("\n\r") || bytes.substr(0, at).ends_with('\n')) return at + 1;
  }
  return 0;
}

Result<ProxyRequest> read_proxy_request(std::string_view head) {
  ENTOMB_LET(const auto request, parse_head<true>(head));
  std::string_view url = view_of(request.target());
  if (request.method() == http::verb::connect) return ProxyRequest{std::string(url), true};

  constexpr std::string_view scheme = "http://";
  if (!boost::istarts_with(url, scheme))
    return make_error(ErrorCode::bad_http, "this is a proxy: send CONNECT, or a request for a whole http:// URL");
  url.remove_prefix(scheme.size());
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  const std::string_view path = url.substr(authority.size());
  return ProxyRequest{
      std::string(authority), false,
      formatted("{} {}{} HTTP/1.{}\r\nHost: {}\r\n{}Connection: close\r\n\r\n", view_of(request.method_string()),
                path.starts_with('/') ? "" : "/", path, request.version() % 10, authority, end_to_end(request))};
}

Result<ServerResponse> read_server_response(std::string_view head) {
  ENTOMB_LET(const auto response, parse_head<false>(head));
  const bool interim = response.result_int() < 200;
  const std::string status_line = in_strict_form(head.substr(0, head.find('\n')), false);
  return ServerResponse{
      interim, formatted("{}{}{}\r\n", status_line, end_to_end(response), interim ? "" : "Connection: close\r\n"),
      response.result_int()};
}

std::string proxy_response(int status, std::string_view reason) {
  const std::string text = "entomb: " + printable(reason);
  return formatted(
      "HTTP/1.1 {} {} ({})\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}\n", status,
      view_of(http::obsolete_reason(static_cast<http::status>(status))), text, text.size() + 1, text);
}

}  // namespace entomb
