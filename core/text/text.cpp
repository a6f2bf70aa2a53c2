#include "core/text/text.hpp"

#include <nettle/base64.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <numeric>

namespace entomb {
namespace {

using Utf8 = boost::locale::utf::utf_traits<char>;

bool is_safe_to_print(char32_t c) {
  const bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
  const bool reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  const bool breaks_xml = c == 0xfffe || c == 0xffff;
  return c <= 0x10ffff && !control && !reorders && !breaks_xml;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (const auto* at = bytes.begin(); at != bytes.end();) {
    if (Utf8::decode(at, bytes.end()) > 0x10ffff) return false;
  }
  return true;
}

size_t unfinished_character(std::string_view bytes) {
  for (size_t count = std::min<size_t>(3, bytes.size()); count > 0; --count) {
    const auto* at = bytes.end() - count;
    if (Utf8::decode(at, bytes.end()) == boost::locale::utf::incomplete) return count;
  }
  return 0;
}

std::string printable(std::string_view bytes) {
  std::string text;
  for (const auto* at = bytes.begin(); at != bytes.end();) {
    const auto* const start = at;
    if (is_safe_to_print(Utf8::decode(at, bytes.end()))) {
      text.append(start, at);
    } else {
      at = start + 1;
      text += "\\x" + to_hex({start, at});
    }
  }
  return text;
}

std::string quote(std::string_view bytes) {
  constexpr size_t longest = 300;
  return "'" + printable(bytes.substr(0, longest)) + (bytes.size() > longest ? "...'" : "'");
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escaped = text.size() >= 3 && text[0] == '%' &&
                         std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr == text.data() + 3 &&
                         byte != 0;
    decoded += escaped ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

std::string to_base64(std::string_view bytes) {
  std::string text(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0');
  base64_encode_raw(text.data(), bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(BASE64_DECODE_LENGTH(text.size()), '\0');
  auto* const out = reinterpret_cast<uint8_t*>(bytes.data());
  const std::string_view digits = text.substr(0, text.find('='));
  const std::string_view padding = text.substr(digits.size());
  size_t size = bytes.size();
  base64_decode_ctx decoder{};
  base64_decode_init(&decoder);
  if (base64_decode_update(&decoder, &size, out, digits.size(), digits.data()) == 0) return std::nullopt;
  decoder.word = 0;  // Nettle refuses stray bits before the padding, which requests are allowed to have.
  size_t more = bytes.size() - size;
  if (base64_decode_update(&decoder, &more, out + size, padding.size(), padding.data()) == 0 ||
      base64_decode_final(&decoder) == 0 || decoder.padding > 2) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  std::string text;
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), std::back_inserter(text));
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) pieces.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (const auto& piece : pieces) text.append(&piece == pieces.data() ? "" : separator).append(piece);
  return text;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string_view without_bom(std::string_view text) { return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0); }

std::string counted(size_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

std::string_view nearest(std::string_view name, std::span<const std::string_view> known) {
  name = name.substr(0, 64);
  return *std::min_element(known.begin(), known.end(), [&](std::string_view a, std::string_view b) {
    return edit_distance(name, a) < edit_distance(name, b);
  });
}

}  // namespace entomb
