#pragma once

#include "ring/loop/workers.hpp"
#include "ring/supervisor/helpers/helpers.hpp"
#include "ring/supervisor/helpers/single_flight.hpp"
#include "sandbox/image/image_jobs.hpp"

namespace entomb {

// Puts images and caches into the store, by way of helpers.
class Trees {
 public:
  struct Stored {
    TreeStore::Held tree;  // Null for a cache that has not changed.
    std::vector<std::string> warnings;
  };
  using Receiver = std::function<void(Result<Stored>)>;
  // The request that the work is for. Its callbacks are never called once the ticket has been dropped.
  struct Client {
    std::shared_ptr<const Request> request;
    Permit permit;
    std::function<void(std::string_view)> on_progress;      // May be empty, as may the next.
    std::function<void(std::vector<NetworkUse>)> on_fetch;  // What a pull has asked of the network.
  };

  // `job_memory` is that of all jobs together.
  Trees(Workers& workers, Helpers& helpers, TreeStore& store, Size job_memory)
      : workers_(workers), helpers_(helpers), store_(store), job_memory_(job_memory) {}

  // Stores the client's image under `name`. Those who ask for the same at once share one pull, which is cancelled once
  // nobody waits for it.
  Ticket pull(Client client, const std::string& name, Receiver receiver);
  Ticket keep(Client client, TreeRecipe recipe, Receiver receiver);

  TreeStore& store() { return store_; }
  [[nodiscard]] Size share_of(const Permit& permit) const {
    return std::min(permit.most_in_images.value_or(unlimited_size), store_.options().image_capacity);
  }

 private:
  // What a fetch has just printed, or what it has asked of the network by its end.
  using News = std::variant<std::string_view, std::vector<NetworkUse>>;
  using Pulls = SingleFlight<Result<Stored>, News>;

  // One tree on its way into the store. Only a ticket keeps it alive, and with it the step that is under way.
  struct Task {
    Client client;
    TreeRecipe recipe;
    Receiver receiver;
    Ticket step;
  };

  static void finish(Task& task, Result<Stored> outcome);
  // `then` is given what `work` returns, unless that is an error.
  template <class Work, class Then>
  void on_worker(Task& task, Work work, Then then);

  [[nodiscard]] Size room_to_unpack(const Task& task) const;
  [[nodiscard]] std::string pull_key(const Task& task, FetchAccess access) const;
  void join_pull(Task& task, const FetchAccess& access);
  Ticket fetch(const Task& first, const FetchAccess& access, Pulls::Flight& flight);
  void take_fetched(Task& task, const FetchedImage& image, std::shared_ptr<const SandboxFiles> files);
  void name_known(Task& task, const std::string& digest, const std::string& known_as);
  void begin(Task& task);
  void fill(Task& task, const std::shared_ptr<Tree>& draft);
  void commit(Task& task, std::shared_ptr<Tree> draft, FilledTree filled);

  Workers& workers_;
  Helpers& helpers_;
  TreeStore& store_;
  Size job_memory_;
  Pulls pulls_;
};

}  // namespace entomb
