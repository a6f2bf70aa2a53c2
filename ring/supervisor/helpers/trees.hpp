#pragma once

#include "ring/loop/workers.hpp"
#include "ring/supervisor/helpers/helpers.hpp"
#include "ring/supervisor/helpers/single_flight.hpp"
#include "sandbox/image/pull_jobs.hpp"
#include "sandbox/image/store_job.hpp"

namespace entomb {

// Puts images and caches into the store, and takes images out, by way of helpers.
class Trees {
 public:
  struct Stored {
    HeldTree tree;  // Null for a cache that stays as it is.
    std::vector<std::string> warnings;
    wire::Top top;  // Of a cache, as its job left it.
  };
  using Receiver = std::function<void(Result<Stored>)>;
  struct Answered {
    HelperAnswer answer;
    std::shared_ptr<const SandboxFiles> files;
  };
  // The request that the work is for. Its callbacks may be empty, and are never called once the ticket has been
  // dropped.
  struct Client {
    std::shared_ptr<const Request> request;
    Permit permit;
    std::function<void(std::string_view)> on_output;  // A pull's progress, which is hostile, or an export's bytes.
    std::function<void(std::vector<NetworkUse>)> on_fetch;  // What a pull has asked of the network.
    std::function<void()> on_read;                          // A recipe's files are no longer needed.
  };

  Trees(Workers& workers, Helpers& helpers, TreeStore& store, const JobIdentity& identity)
      : workers_(workers), helpers_(helpers), store_(store), identity_(identity) {}

  // Stores the client's image under `name`. Those who ask for the same at once share one pull, which is cancelled once
  // nobody waits for it.
  Ticket pull(Client client, const std::string& name, Receiver receiver);
  Ticket keep(Client client, TreeRecipe recipe, Receiver receiver);
  // Gives the client its stored image as an archive, in which that is called `tag`. Its helper has the id `helper`, by
  // which the supervisor can pause its output.
  Ticket export_image(Client client, const std::string& tag, const std::string& helper, Receiver receiver);
  // Gives a tree's layers a further name, with this configuration.
  Ticket give_name(Client client, HeldTree tree, std::string config, TreeStore::Name name, Receiver receiver);
  // Runs the layer tool for a task that stores nothing.
  Ticket ask_tool(Client client, std::function<HelperJob(const LayerWork&)> make_job,
                  const std::function<void(Result<Answered>)>& receiver);

  [[nodiscard]] const JobIdentity& identity() const { return identity_; }
  TreeStore& store() { return store_; }

 private:
  // What a pull has just printed, or what one of its helpers has asked of the network.
  using News = std::variant<std::string_view, std::vector<NetworkUse>>;
  using Pulls = SingleFlight<Result<Stored>, News>;

  // One tree on its way into the store. Only a ticket keeps it alive, and with it the step that is under way.
  struct Task {
    Client client;
    TreeRecipe recipe;
    Receiver receiver;
    std::shared_ptr<const TreeStore::Draft> draft;
    bool can_stack = false;
    Stored stored;  // So far.
    Ticket step;
  };

  static void finish(Task& task, Result<Stored> outcome);
  // `then` is given what `work` returns, unless that is an error.
  template <class Work, class Then>
  void on_worker(Task& task, Work work, Then then);
  void run_tool(Task& task, HelperJob job, std::function<void(const JobResult&)> then);
  [[nodiscard]] LayerWork work_for(const Task& task) const;
  [[nodiscard]] TreeStore::Share share_of(const Task& task) const;
  [[nodiscard]] Size largest_tree(const Task& task) const;
  void fail(Task& task, const Error& error) const;

  void make_draft(Task& task, std::function<void()> then);
  void fill(Task& task, size_t kept);
  void commit(Task& task, TreeStore::Addition addition);

  [[nodiscard]] std::string pull_key(const Task& task, const FetchAccess& access) const;
  void join_pull(Task& task, const FetchAccess& access);
  Ticket begin_pull(const Task& first, const FetchAccess& access, Pulls::Flight& flight);
  void read_config(Task& task, const FetchAccess& access, Pulls::Flight& flight);
  void unpack(Task& task, const FetchAccess& access, const PullPlan& plan, Pulls::Flight& flight);

  Workers& workers_;
  Helpers& helpers_;
  TreeStore& store_;
  JobIdentity identity_;
  std::shared_ptr<const Fd> tool_;  // Null until it is first needed.
  Pulls pulls_;
};

}  // namespace entomb
