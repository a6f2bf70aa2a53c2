#pragma once

#include "ring/build/base_images.hpp"
#include "ring/build/build_files.hpp"
#include "sandbox/image/build_jobs.hpp"

namespace entomb {

// One build, from its request to its image. It does one thing at a time, and destroying it withdraws that.
class ImageBuild {
 public:
  ImageBuild(BuildHost host, BuildRequest request, GivenRequest::Marks given, BuildListener listener,
             std::function<void(Result<BuiltImage>)> done);
  ImageBuild(const ImageBuild&) = delete;

  void begin();

 private:
  // What only the current step needs.
  struct Current {
    Clock::time_point began = Clock::now();
    std::string key;
    Fd lock;  // Keeps other builds from taking the same step.
    bool has_waited = false;
    CopyOrigin origin;
  };
  using Ended = std::function<void(const JobResult&)>;

  // `then` is given what `work` returns, unless that is an error.
  template <class Work, class Then>
  void on_worker(Work work, Then then) {
    const auto take = [this, then = std::move(then)](auto outcome) {
      outcome ? then(std::move(outcome.value())) : fail(outcome.error());
    };
    work_ = host_.supervisor.workers().start_if(
        true, [work = std::move(work)](const std::stop_token&) { return work(); }, take, request_->steps.principal);
  }
  [[nodiscard]] BuildGrants grants() const { return {host_.approver(), request_, given_}; }
  Trees& trees() const { return host_.supervisor.trees(); }
  [[nodiscard]] TreeStore::Name name_of_step(const std::string& text) const;
  [[nodiscard]] const dockerfile::Step& step() const { return plan_->steps[trees_.size()]; }
  void tell(BuildEvent::State state, std::string shell = {});
  void note_warnings(const std::vector<std::string>& warnings);
  void fail(const Error& error, std::string shell = {});

  // Before and after the steps: image_build.cpp.
  void make_plan();
  void find_image(const dockerfile::WantedImage& wanted);
  void use_image(const std::string& name, HeldTree image);
  void take_steps();
  void note_tree(HeldTree tree, BuildEvent::State state);
  void finish_step(HeldTree tree, BuildEvent::State state);
  void store_image();

  // One step: image_build_steps.cpp.
  void begin_step();
  void look_up(const std::string& sources);
  void try_to_claim();
  void submit(Submission submission, JobHooks hooks, Ended ended);
  void download(const dockerfile::Copy& copy, std::function<void()> then);
  void survey(const dockerfile::Copy& copy);
  void write_copy(const dockerfile::Copy& copy);
  void prepare_run(const dockerfile::Run& run);
  void start_run(const dockerfile::Run& run, const std::shared_ptr<const SandboxFiles>& secrets);
  void fail_run(const dockerfile::Run& run, const Request& request, const Error& error);

  BuildHost host_;
  std::shared_ptr<const BuildRequest> request_;
  GivenRequest::Marks given_;
  BuildListener listener_;
  std::function<void(Result<BuiltImage>)> done_;

  Trees::Client client_;  // Whom its helpers work for.
  std::shared_ptr<const BuildFiles> files_;
  std::map<std::string, HeldTree> images_;
  std::vector<std::string> granted_images_;  // Those, as the policy has judged them.
  std::shared_ptr<const dockerfile::BuildPlan> plan_;
  std::vector<dockerfile::StepNumber> last_reader_;  // Of each step's tree.
  std::vector<HeldTree> trees_;                      // One for each finished step. Null once no step needs it.
  std::vector<std::string> warnings_;
  BuildEvent event_;  // Of the current step or pull.
  Current current_;
  Pending pause_;
  Ticket work_;
};

}  // namespace entomb
