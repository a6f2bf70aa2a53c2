#include "ring/server/queue_places.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr size_t most_request_bytes = size_t{256} << 20;
constexpr size_t share_of_request_bytes = most_request_bytes / 4;

}  // namespace

QueuePlaces::Place::Place(std::shared_ptr<Loads> loads, std::string principal, size_t bytes)
    : loads_(std::move(loads)), principal_(std::move(principal)), bytes_(bytes) {
  for (Load* load : {&loads_->total, &loads_->by_principal[principal_]}) *load = {load->jobs + 1, load->bytes + bytes_};
}

void QueuePlaces::Place::leave() {
  const auto loads = std::exchange(loads_, {});
  if (!loads) return;
  Load& own = loads->by_principal.at(principal_);
  for (Load* load : {&loads->total, &own}) *load = {load->jobs - 1, load->bytes - bytes_};
  if (own.jobs == 0) loads->by_principal.erase(principal_);
}

Result<std::shared_ptr<QueuePlaces::Place>> QueuePlaces::take(const Authority& authority, size_t bytes) {
  const Load& total = loads_->total;
  if (total.jobs >= most_jobs_ || total.bytes + bytes > most_request_bytes) {
    return make_error(ErrorCode::queue_full, "the server's queue is full ({} jobs, {} bytes)", total.jobs, total.bytes)
        .with_fix("try again later");
  }
  const auto found = loads_->by_principal.find(authority.principal());
  const Load own = found != loads_->by_principal.end() ? found->second : Load();
  const Grants* grants = authority.grants();
  if (grants != nullptr && (own.jobs >= grants->max_queued || own.bytes + bytes > share_of_request_bytes)) {
    return make_error(ErrorCode::queue_full, "{} has its share of the queue ({} jobs)", quote(authority.principal()),
                      own.jobs)
        .with_fix("try again later");
  }
  return std::make_shared<Place>(loads_, authority.principal(), bytes);
}

}  // namespace entomb
