#pragma once

#include "core/job/request.hpp"

// What tells the programs in a job how to use its proxy.
namespace entomb {

// The job's /etc/gitconfig names it too.
constexpr std::string_view certificates_path = "/etc/entomb/ca.pem";

// Blocks. The host's bundle of CA certificates: $SSL_CERT_FILE, or the distribution's.
std::optional<std::string> find_certificates();

// What the request has set takes precedence.
void add_network_variables(const Network& network, std::map<std::string, std::string>& environment);

}  // namespace entomb
