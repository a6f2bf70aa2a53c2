#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace entomb {

bool is_utf8(std::string_view bytes);
// How many bytes at the end begin a UTF-8 character without completing it.
size_t unfinished_character(std::string_view bytes);

// For terminals and messages: control characters, direction overrides and invalid bytes become \xNN. So does
// all else that XML forbids.
std::string printable(std::string_view bytes);

// printable(), in single quotes, and shortened if very long.
std::string quote(std::string_view bytes);

std::string to_base64(std::string_view bytes);
// Accepts line breaks, as `base64` prints them.
std::optional<std::string> from_base64(std::string_view text);
// Of a URL. A '%' that is not followed by two hex digits stands for itself, and so does "%00".
std::string percent_decoded(std::string_view text);
std::string to_hex(std::string_view bytes);

// The non-empty pieces.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);
std::string_view trim(std::string_view text);
std::string_view without_bom(std::string_view text);

// "1 file", "2 files".
std::string counted(size_t count, std::string_view noun);

// The known name that is fewest edits away.
std::string_view nearest(std::string_view name, std::span<const std::string_view> known);

}  // namespace entomb
