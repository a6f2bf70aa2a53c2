#include "core/job/media_type.hpp"

#include <strings.h>

#include <string>

namespace entomb {

std::string_view media_type_of(std::string_view path) {
  static constexpr std::pair<const char*, const char*> types[] = {
      {".txt", "text/plain"},        {".log", "text/plain"},        {".md", "text/markdown"},
      {".csv", "text/csv"},          {".html", "text/html"},        {".patch", "text/x-diff"},
      {".diff", "text/x-diff"},      {".json", "application/json"}, {".jsonl", "application/jsonl"},
      {".xml", "application/xml"},   {".yaml", "application/yaml"}, {".yml", "application/yaml"},
      {".pdf", "application/pdf"},   {".zip", "application/zip"},   {".gz", "application/gzip"},
      {".tar", "application/x-tar"}, {".wasm", "application/wasm"}, {".png", "image/png"},
      {".jpg", "image/jpeg"},        {".jpeg", "image/jpeg"},       {".svg", "image/svg+xml"}};
  const std::string extension(path.substr(std::min(path.rfind('.'), path.size())));
  for (const auto& [known, type] : types) {
    if (::strcasecmp(extension.c_str(), known) == 0) return type;
  }
  return "application/octet-stream";
}

}  // namespace entomb
