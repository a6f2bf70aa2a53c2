#include "ring/build/build_grants.hpp"

#include <algorithm>

#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"
#include "sandbox/image/build_jobs.hpp"

namespace entomb {
namespace {

constexpr size_t most_build_values = 1024;
constexpr size_t most_bytes_of_arguments = size_t{1} << 20;
constexpr size_t most_bytes_of_secrets = size_t{1} << 20;

Result<> check_build_values(const char* field, const dockerfile::Variables& values, size_t most, bool are_text) {
  size_t total = 0;
  for (const auto& [name, value] : values) {
    total += name.size() + value.size();
    const std::string text = are_text ? name + value : name;
    if (!is_utf8(text) || text.find('\0') != std::string::npos)
      return invalid_field(field, "must be UTF-8, without NUL");
  }
  if (values.size() <= most_build_values && total <= most) return success();
  return invalid_field(field, formatted("may be at most {}, of {} bytes in all", most_build_values, most));
}

Result<> check_build(const BuildRequest& build, const GivenRequest& steps) {
  constexpr std::string_view for_steps[] = {"network.allow", "network.no_variables", "waive", "labels",
                                            "principal",     "image_addresses"};
  for (const RequestField& field : request_fields()) {
    if (steps.has(field) && !field.is_limit() && std::ranges::count(for_steps, field.path) == 0)
      return invalid_field(field.path, "means nothing to a build");
  }
  ENTOMB_TRY(check_stored_name("tag", build.tag));
  for (const auto& [field, path] : {std::pair{"context", &build.context}, {"file", &build.file}}) {
    const bool is_absent = path->empty() && (path == &build.file || build.text);
    if (!is_absent && (!path->starts_with('/') || path->size() > 4000 || path->find('\0') != std::string::npos))
      return invalid_field(field, "must be an absolute path of at most 4000 bytes");
  }
  if (build.text && !build.file.empty()) return invalid_field("file", "give a file or a Dockerfile's text, not both");
  ENTOMB_TRY(check_build_values("build_args", build.build_args, most_bytes_of_arguments, true));
  return check_build_values("secrets", build.secrets, most_bytes_of_secrets, false);
}

// Installing takes more than a job's usual limits allow. A policy's ceilings still hold.
void raise_limits(const GivenRequest& asked, Approval& approval) {
  const Limits generous{.wall = std::chrono::hours(1), .files = 2'000'000, .disk = gibibytes(32)};
  const Limits& most = approval.permit.ceilings.value_or(generous);
  Limits& limits = approval.request.limits;
  if (!asked.has("limits.wall")) limits.wall = std::min(generous.wall.get(), most.wall.get());
  if (!asked.has("limits.disk")) limits.disk = std::min(generous.disk, most.disk);
  if (!asked.has("limits.files") && limits.disk != Size()) limits.files = std::min(generous.files, most.files);
  if (!approval.permit.is_under_policy()) approval.permit.helpers.wall = generous.wall;
  approval.permit.helpers_queue_as = approval.share;
}

// `fill` adds to what the caller has given for all steps.
Result<Approval> approve_with(const BuildGrants& grants, const std::function<void(Request&)>& fill) {
  Request request = grants.build->steps;
  request.argv = {"build"};
  request.image_addresses.clear();
  fill(request);
  GivenRequest asked = GivenRequest::from(std::move(request));
  for (const RequestField& field : request_fields()) {
    if (field.is_limit() && GivenRequest{.given = grants.given}.has(field)) asked.mark(field);
  }
  ENTOMB_LET(Approval approval, grants.approve(asked));
  raise_limits(asked, approval);
  // A step's base is a tree that the build holds. Any stored name stands for it here.
  Request as_run = approval.request;
  if (as_run.image.empty()) as_run.image = "step";
  ENTOMB_TRY(validate(as_run));
  return approval;
}

}  // namespace

Result<Approval> BuildGrants::for_build() const {
  ENTOMB_TRY(check_build(*build, {.given = given}));
  return approve_with(*this, [&](Request& request) {
    if (!build->context.empty()) request.inputs = {{HostPath{build->context}, "context"}};
    request.save = build->tag;
  });
}

Result<Approval> BuildGrants::for_image(const std::string& image) const {
  return approve_with(*this, [&](Request& request) {
    request.image = image;
    request.network = {};
    if (ImageRef::parse(image).kind == ImageRef::Kind::registry) request.image_addresses = build->steps.image_addresses;
  });
}

Result<Approval> BuildGrants::for_run(const dockerfile::Run& run) const {
  return approve_with(*this, [&](Request& request) {
    request.argv = run.argv;
    request.env = run.env;
    request.cwd = run.cwd;
    request.user = run.user;
    request.caches = run.caches;
    request.save = build->tag;
    if (!run.has_network) request.network = {};
  });
}

Result<Approval> BuildGrants::for_download(const dockerfile::Copy& copy) const {
  return approve_with(*this, [&](Request& request) {
    ask_for_download(copy, request);
    request.network.no_variables = false;  // The host's curl finds its certificates by them.
  });
}

}  // namespace entomb
