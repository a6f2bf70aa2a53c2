#pragma once

#include <map>

#include "core/base/result.hpp"
#include "core/net/target.hpp"
#include "ring/proxy/inside.hpp"

namespace entomb {

// The sandboxes that may reach each other. A group exists while it has members, and is one principal's.
class Groups {
 public:
  static constexpr size_t most_members = 4000;

  struct Member {
    std::string hostname;  // In lower case. One that has none can reach the others, but cannot be reached.
    Address address;
    Inside* inside = nullptr;  // Null until the sandbox has been built.
  };

 private:
  struct Group {
    std::map<uint16_t, Member> members;  // By their numbers.
    std::map<std::string, uint16_t> numbers;
    uint16_t last_named = 0;
  };
  using Key = std::pair<std::string, std::string>;

 public:
  // A sandbox's place in its group, which it leaves when this is destroyed. It must not outlive the Groups.
  class Membership {
   public:
    Membership(Groups& groups, std::map<Key, Group>::iterator group, uint16_t number)
        : groups_(groups), group_(group), number_(number) {}
    Membership(const Membership&) = delete;
    ~Membership();

    [[nodiscard]] uint16_t number() const { return number_; }
    [[nodiscard]] Member& own() const { return group_->second.members.at(number_); }
    // By its name or its address. Null if the group has no such member that can be reached.
    [[nodiscard]] const Member* find(const Target& target) const;

   private:
    Groups& groups_;
    std::map<Key, Group>::iterator group_;
    uint16_t number_;
  };

  Result<std::unique_ptr<Membership>> join(const std::string& principal, const std::string& group,
                                           const std::string& hostname);

 private:
  std::map<Key, Group> groups_;
};

// What a sandbox's host name stands for inside it. `membership` is null outside a group.
Address address_of_hostname(const Groups::Membership* membership);

}  // namespace entomb
