#pragma once

#include <string>
#include <string_view>

// Words the edit of a policy that would lift a denial. The values come from callers and an operator will paste them, so
// each must grant what was asked for and nothing more.
namespace entomb {

// A glob that matches only this text.
std::string literal_glob(std::string_view text);

// A table of the policy, and one of its keys. TOML refuses a key that is given twice, so the advice depends on whether
// the table has it.
struct PolicyPlace {
  std::string_view table;  // In words, such as "its entry in the policy".
  std::string_view key;
  bool has_key = false;
};

// "add `root = true` to its entry in the policy". `value` is TOML, and not a caller's text.
std::string advise_setting(const PolicyPlace& place, std::string_view value);
// The same, for the member `name` of the table at the key.
std::string advise_member(const PolicyPlace& place, std::string_view name, std::string_view value);
// "add `caches = ["pip"]` to its entry in the policy". An item that is not safe to print, or very long, is left out.
std::string advise_item(const PolicyPlace& place, std::string_view item);

}  // namespace entomb
