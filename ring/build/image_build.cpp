// A build reads its Dockerfile, gets the images that it names, and plans every step. Only then does the first one run.

#include "ring/build/image_build.hpp"

#include <algorithm>

#include "core/text/text.hpp"

namespace entomb {
namespace {

using dockerfile::BuildPlan;

// So that a step which would be refused keeps the others from running.
Result<> check_step(const dockerfile::Step& step, const BuildGrants& grants) {
  if (const auto* run = std::get_if<dockerfile::Run>(&step.action)) ENTOMB_TRY(grants.for_run(*run));
  const auto* const copy = std::get_if<dockerfile::Copy>(&step.action);
  if (copy == nullptr || copy->from || copy->sources.empty()) return success();
  if (copy->url.empty())
    return grants.build->context.empty() ? Result<>(dockerfile::mistake("the build has no context")) : success();
  if (!grants.build->steps.network.is_wanted())
    return dockerfile::mistake("ADD of a URL needs a network").with_fix("build with --allow public");
  ENTOMB_TRY(grants.for_download(*copy));
  return success();
}

}  // namespace

Ticket start_build(BuildHost host, BuildRequest request, GivenRequest::Marks given, BuildListener listener,
                   std::function<void(Result<BuiltImage>)> done) {
  auto build =
      std::make_unique<ImageBuild>(std::move(host), std::move(request), given, std::move(listener), std::move(done));
  build->begin();
  return Ticket::keeping_alive(std::move(build));
}

ImageBuild::ImageBuild(BuildHost host, BuildRequest request, GivenRequest::Marks given, BuildListener listener,
                       std::function<void(Result<BuiltImage>)> done)
    : host_(std::move(host)),
      request_(std::make_shared<const BuildRequest>(std::move(request))),
      given_(given),
      listener_(std::move(listener)),
      done_(std::move(done)) {}

TreeStore::Name ImageBuild::name_of_step(const std::string& text) const {
  return {client_.request->principal, TreeStore::Kind::step, text};
}

void ImageBuild::tell(BuildEvent::State state, std::string shell) {
  event_.state = state;
  event_.time = Clock::now() - current_.began;
  event_.shell = std::move(shell);
  if (listener_.on_step && !event_.text.empty()) listener_.on_step(event_);
}

void ImageBuild::note_warnings(const std::vector<std::string>& warnings) {
  constexpr size_t most_warnings = 100;
  for (const std::string& warning : warnings) {
    const std::string placed = formatted("line {}: {}", event_.line, warning);
    if (warnings_.size() < most_warnings && std::ranges::count(warnings_, placed) == 0) warnings_.push_back(placed);
  }
}

// The receiver may destroy the build.
void ImageBuild::fail(const Error& error, std::string shell) {
  tell(BuildEvent::State::failed, std::move(shell));
  Error placed = error.is(ErrorCode::system) ? error.with_code(ErrorCode::build_failed) : error;
  if (event_.line > 0) placed = placed.with_field(formatted("line {}", event_.line));
  current_ = {};
  std::exchange(done_, {})(std::move(placed));
}

void ImageBuild::begin() {
  using Read = std::pair<Approval, BuildFiles>;
  const auto read = [grants = grants(), state = trees().store().options().state]() -> Result<Read> {
    ENTOMB_LET(Approval approval, grants.for_build());
    ENTOMB_LET(BuildFiles files, BuildFiles::read(*grants.build, approval.permit.access, state));
    return Read(std::move(approval), std::move(files));
  };
  on_worker(read, [this](Read found) {
    client_ = {std::make_shared<const Request>(std::move(found.first.request)), std::move(found.first.permit)};
    files_ = std::make_shared<const BuildFiles>(std::move(found.second));
    make_plan();
  });
}

void ImageBuild::make_plan() {
  using Planned = std::variant<BuildPlan, dockerfile::WantedImage>;
  event_ = {};
  const auto plan = [grants = grants(), files = files_, images = images_]() -> Result<Planned> {
    dockerfile::PlanInputs inputs{grants.build->target, grants.build->build_args};
    for (const auto& [id, bytes] : grants.build->secrets) inputs.secrets.insert(id);
    for (const auto& [name, image] : images) inputs.configs[name] = image->config.text;
    ENTOMB_LET(Planned planned, plan_build(files->dockerfile, inputs));
    if (const auto* whole = std::get_if<BuildPlan>(&planned)) {
      for (const dockerfile::Step& step : whole->steps) {
        if (const Result<> allowed = check_step(step, grants); !allowed)
          return allowed.error().with_field(formatted("line {}", step.line));
      }
    }
    return planned;
  };
  on_worker(plan, [this](Planned planned) {
    if (const auto* wanted = std::get_if<dockerfile::WantedImage>(&planned)) return find_image(*wanted);
    plan_ = std::make_shared<const BuildPlan>(std::get<BuildPlan>(std::move(planned)));
    warnings_.insert(warnings_.end(), plan_->warnings.begin(), plan_->warnings.end());
    last_reader_.resize(plan_->steps.size());
    for (size_t reader = 0; const dockerfile::Step& step : plan_->steps) {
      for (const dockerfile::StepNumber input : step.inputs()) last_reader_[input] = reader;
      event_.count += step.text.empty() ? 0 : 1;
      ++reader;
    }
    take_steps();
  });
}

void ImageBuild::find_image(const dockerfile::WantedImage& wanted) {
  event_.line = wanted.line;
  const auto find = [name = wanted.name, grants = grants(), &store = trees().store()] {
    return BaseImage::find(name, grants, store);
  };
  on_worker(find, [this, name = wanted.name](BaseImage image) {
    granted_images_.push_back(image.approval.request.image);
    if (image.tree) return use_image(name, std::move(image.tree));
    const auto request = std::make_shared<const Request>(std::move(image.approval.request));
    current_ = {};
    event_.text = "pull " + printable(request->image);
    tell(BuildEvent::State::started);
    work_ = trees().pull({request, image.approval.permit}, request->image, [this, name](Result<Trees::Stored> outcome) {
      auto pulled = in_field(quote(name) + " is not in the store, and cannot be pulled", ErrorCode::image_failed,
                             std::move(outcome));
      if (!pulled) return fail(pulled.error());
      tell(BuildEvent::State::done);
      note_warnings(pulled.value().warnings);
      use_image(name, std::move(pulled.value().tree));
    });
  });
}

void ImageBuild::use_image(const std::string& name, HeldTree image) {
  if (const Result<> usable = check_base(*image, trees().identity()); !usable) return fail(usable.error());
  images_[name] = std::move(image);
  make_plan();
}

void ImageBuild::take_steps() {
  while (trees_.size() < plan_->steps.size()) {
    const dockerfile::Step& next = step();
    current_ = {};
    event_.number += next.text.empty() ? 0 : 1;
    event_.line = next.line;
    event_.text = next.text;
    tell(BuildEvent::State::started);
    if (const auto* image = std::get_if<dockerfile::UseImage>(&next.action)) {
      note_tree(images_.at(image->name), BuildEvent::State::done);
    } else if (next.base && std::holds_alternative<dockerfile::Keep>(next.action)) {
      note_tree(trees_[*next.base], BuildEvent::State::done);
    } else {
      return begin_step();
    }
  }
  store_image();
}

// Each tree holds an fd.
void ImageBuild::note_tree(HeldTree tree, BuildEvent::State state) {
  tell(state);
  for (const dockerfile::StepNumber input : step().inputs()) {
    if (last_reader_[input] == trees_.size()) trees_[input].reset();
  }
  trees_.push_back(std::move(tree));
}

void ImageBuild::finish_step(HeldTree tree, BuildEvent::State state) {
  note_tree(std::move(tree), state);
  take_steps();
}

// The policy may have changed since the build began.
void ImageBuild::store_image() {
  current_ = {};
  event_ = {};
  const auto approve = [grants = grants(), used = granted_images_]() -> Result<Approval> {
    for (const std::string& image : used) ENTOMB_TRY(grants.for_image(image));
    return grants.for_build();
  };
  on_worker(approve, [this](const Approval& approval) {
    client_.permit = approval.permit;
    const TreeStore::Name name{client_.request->principal, TreeStore::Kind::image, request_->tag};
    work_ = trees().give_name(client_, trees_.back(), plan_->config, name, [this](Result<Trees::Stored> stored) {
      if (!stored) return fail(stored.error());
      std::exchange(done_, {})(BuiltImage{stored.value().tree->digest, warnings_});
    });
  });
}

}  // namespace entomb
