#pragma once

#include <map>
#include <memory>

#include "core/policy/authority.hpp"

namespace entomb {

// Bounds what waits in the server: the number and the bytes of requests, in all and for each principal.
class QueuePlaces {
 private:
  struct Load {
    size_t jobs = 0;
    size_t bytes = 0;
  };
  struct Loads {
    Load total;
    std::map<std::string, Load> by_principal;
  };

 public:
  // It is given back by leave(), or when it is destroyed. It may outlive its QueuePlaces.
  class Place {
   public:
    Place(std::shared_ptr<Loads> loads, std::string principal, size_t bytes);
    Place(const Place&) = delete;
    ~Place() { leave(); }
    void leave();

   private:
    std::shared_ptr<Loads> loads_;
    std::string principal_;
    size_t bytes_;
  };

  explicit QueuePlaces(size_t most_jobs) : most_jobs_(most_jobs) {}
  // The place is shared only so that callbacks can hold it.
  Result<std::shared_ptr<Place>> take(const Authority& authority, size_t bytes);

 private:
  size_t most_jobs_;
  std::shared_ptr<Loads> loads_ = std::make_shared<Loads>();
};

}  // namespace entomb
