#pragma once

#include "core/dockerfile/build_plan.hpp"
#include "sandbox/image/store_job.hpp"

// The jobs that work for a build's steps, beside those of its RUNs.
namespace entomb {

// Where a COPY or an ADD takes its files from. At most one of the first three is set.
struct CopyOrigin {
  std::string context;
  HeldTree tree;
  std::shared_ptr<const SandboxFiles> download;
  std::vector<std::string> ignore;  // The patterns of the context's .dockerignore.
  std::string digest;               // What a survey has found. If it is set, the copy fails on anything else.
};

// All that it says but its origin, as the layer tool takes it.
json::object to_json(const dockerfile::Copy& copy);
TreeRecipe::Copy copy_recipe(const Request& parent, const dockerfile::Copy& copy, const CopyOrigin& origin);

// It reads the sources, and answers with their `digest`.
HelperJob survey_job(const LayerWork& work, const TreeRecipe::Copy& copy);

// The command that fetches an ADD's URL into its workspace, with the host's curl.
void ask_for_download(const dockerfile::Copy& copy, Request& request);

// It leaves the files in its workspace, for mount_of_secret(). `values` has each secret's bytes, by its id.
HelperJob secrets_job(const LayerWork& work, const std::vector<dockerfile::SecretMount>& secrets,
                      const dockerfile::Variables& values);
SandboxSpec::Attachment mount_of_secret(std::shared_ptr<const SandboxFiles> files, size_t number,
                                        const std::string& to);
SandboxSpec::Attachment mount_of_tree(const Tree& tree, const dockerfile::TreeMount& mount);

}  // namespace entomb
