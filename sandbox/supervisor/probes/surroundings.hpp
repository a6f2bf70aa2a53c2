#pragma once

#include <optional>
#include <string>
#include <vector>

// What this host has put around Entomb. Read only to explain a failure.
namespace entomb::surroundings {

// By its dotted name. Nothing if this kernel has no such setting.
std::optional<uint64_t> sysctl(std::string name);

// A line of /proc/PID/status, such as "Seccomp_filters". Empty if there is none.
std::string status_field(std::string_view status, std::string_view name);
std::string own_status(std::string_view name);

// Nothing if Entomb is unconfined, or its profile forbids nothing.
std::optional<std::string> apparmor_profile();

bool in_container();

// The mount points strictly beneath a folder.
std::vector<std::string> mounts_beneath(const std::string& folder);

}  // namespace entomb::surroundings
