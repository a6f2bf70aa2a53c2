#pragma once

#include "core/job/host_access.hpp"
#include "core/policy/used_grants.hpp"

namespace entomb {

// What the policy needs to know of an open sandbox, to judge what is asked of it.
struct OpenedSandbox {
  std::string verb;
  Request defaults;  // See defaults_for_commands().
  UsedGrants used;
};

// What one caller may do, as one principal, under one version of the policy. The request's table says what a call
// needs, and Principal judges each need. Safe to use from any thread.
class Authority {
 public:
  struct Approved {
    Request request;          // With its verb filled in, and its limits under the ceilings.
    std::vector<Need> needs;  // Of the caller's own fields.
    HostAccess access;
    std::optional<HostAccess> partner_access;
  };

  // Without a policy only the server's own uid is let in, and may do anything. `as` is empty for the caller itself.
  static Result<Authority> of(std::shared_ptr<const Policy> policy, uint64_t uid, const std::string& as);
  // For a call that a gateway passes on. Without a policy, such a caller gets no host path and no network.
  static Result<Authority> of_guest(std::shared_ptr<const Policy> policy, uint64_t uid, const std::string& as);

  // For the server's own user, who acts on a principal's job. It has that principal's grants.
  static Result<Authority> of_operator(std::shared_ptr<const Policy> policy, const std::string& principal);
  static Authority unrestricted(const std::string& principal) { return Authority(Principal::unrestricted(principal)); }

  // Looks at no file, except to resolve a verb's own paths. `sandbox` is where a command is to run.
  [[nodiscard]] Result<Approved> approve(const GivenRequest& asked, RequestKind kind = RequestKind::job,
                                         const OpenedSandbox* sandbox = nullptr) const;
  // For a sandbox that it has approved.
  [[nodiscard]] OpenedSandbox note_opening(const Approved& approved) const;
  // Whether it may put or get files. Where only verbs run, the sandbox's verb must accept "inputs" or "collect".
  [[nodiscard]] Result<> may_transfer(const OpenedSandbox& sandbox, std::string_view accepted) const;
  // `user` is empty for the usual one.
  [[nodiscard]] Result<> may_transfer_as(const OpenedSandbox& sandbox, const std::string& user) const;
  // With a snapshot, or as it closes the sandbox.
  [[nodiscard]] Result<> may_save(const OpenedSandbox& sandbox, const std::string& name) const;
  // Whether it may replace the sandbox's rules with these. It may always cut the sandbox off.
  [[nodiscard]] Result<> may_set_rules(const OpenedSandbox& sandbox, const std::vector<std::string>& allow) const;
  [[nodiscard]] Result<> may_reach(const std::vector<std::string>& allow) const;
  [[nodiscard]] Result<> may_forward(const OpenedSandbox& sandbox) const;
  // The policy may have changed since the sandbox was opened.
  [[nodiscard]] Result<> may_still_use(const OpenedSandbox& sandbox) const;
  // These two are asked as a job or a sandbox ends, if an earlier policy approved it.
  [[nodiscard]] Result<> may_still_save(const Request& approved, const std::string& name) const;
  [[nodiscard]] Result<> may_still_replace_cache(const Request& approved, const std::string& name) const;
  [[nodiscard]] bool may_run_image(const std::string& name) const { return principal_.has(Grant::stored_image, name); }
  // Whether it may still have the files of a job that it ran.
  [[nodiscard]] Result<> may_adopt(const std::string& verb, const std::string& repo) const;

  [[nodiscard]] const std::string& principal() const { return principal_.name(); }
  // Null without a policy.
  [[nodiscard]] const Grants* grants() const { return principal_.grants(); }

 private:
  explicit Authority(Principal principal) : principal_(std::move(principal)) {}
  [[nodiscard]] Result<Approved> approve_alone(const GivenRequest& asked, RequestKind kind,
                                               const OpenedSandbox* sandbox) const;
  [[nodiscard]] Result<> check_without_opening(const Need& need) const;
  [[nodiscard]] Result<> may_run(const std::string& verb) const;
  [[nodiscard]] Result<> may_shape_sandbox(const GivenRequest& asked) const;
  [[nodiscard]] Result<> may_run_in(const OpenedSandbox& sandbox, const std::string& verb) const;

  Principal principal_;
};

// Blocks. Fails only if a path that the request names is outside the grants; a missing one is the job's own trouble.
Result<> check_paths(Authority::Approved& approved);

}  // namespace entomb
