// Engine::build().

#include "core/base/files.hpp"
#include "ring/build/build_host.hpp"
#include "ring/embed/engine_thread.hpp"

namespace entomb {

Result<BuiltImage> Engine::build(BuildRequest request, std::function<void(const BuildEvent&)> on_step,
                                 std::function<void(Stream, std::string_view)> on_output) {
  if (!request.context.empty()) request.context = absolute_path(request.context);
  if (!request.file.empty()) request.file = absolute_path(request.file);
  const GivenRequest::Marks given = GivenRequest::from(request.steps).given;
  const BuildListener listener{std::move(on_step), std::move(on_output)};
  return thread_->await<Result<BuiltImage>>([&](Supervisor& supervisor, std::function<void(Result<BuiltImage>)> done) {
    // Only the loop may drop the ticket.
    const auto ticket = std::make_shared<Ticket>();
    *ticket = start_build(BuildHost::alone(supervisor), std::move(request), given, listener,
                          [ticket, done = std::move(done)](Result<BuiltImage> image) {
                            ticket->reset();
                            done(std::move(image));
                          });
  });
}

}  // namespace entomb
