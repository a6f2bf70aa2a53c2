#pragma once

#include <string_view>

// The fuzz targets for what init parses itself.
namespace entomb {

// A DNS query of a job with `explain`.
void fuzz_lookup(std::string_view query);
// A file that a job failed to execute: its #! line, or its ELF headers.
void fuzz_program(std::string_view bytes);

}  // namespace entomb
