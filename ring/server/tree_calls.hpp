#pragma once

#include "ring/server/intake.hpp"

namespace entomb {

// The calls on a principal's images and caches.
class TreeCalls {
 public:
  using Params = std::shared_ptr<Message::Params>;

  TreeCalls(Supervisor& supervisor, JobBook& book, Intake& intake)
      : supervisor_(supervisor), book_(book), intake_(intake) {}

  void list(const CallPtr& call, const Authority& authority, const Message::Params& params);
  void remove(const CallPtr& call, const Authority& authority, const Message::Params& params);
  void prune(const CallPtr& call, const Authority& authority);
  // A pull, an inspection or an export. Each takes the grants that a job on that image would.
  void use_image(const CallPtr& call, const Authority& authority, const Params& params);

 private:
  // A pull or an export, which lasts only as long as its connection.
  struct ImageCall {
    CallPtr call;
    Params params;
    std::string id;
    std::shared_ptr<QueuePlaces::Place> place;
  };

  void answer_off_loop(const CallPtr& call, std::function<Result<json::value>()> work);
  void pull(const ImageCall& work, Trees::Client client);
  void export_image(const ImageCall& work, Trees::Client client);
  static void conclude(const ImageCall& work, const Result<Trees::Stored>& outcome);

  Supervisor& supervisor_;
  JobBook& book_;
  Intake& intake_;
};

}  // namespace entomb
