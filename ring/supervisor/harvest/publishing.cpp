#include "ring/supervisor/harvest/publishing.hpp"

#include "core/base/format.hpp"

namespace entomb {

Result<> may_store(const StepContext& context, TreeStore::Kind kind, const std::string& name) {
  if (context.open && context.open->has_cut_short()) {
    return make_error(ErrorCode::save_failed, "closing cut a command short, which may have left a file half-written")
        .with_fix("wait for the commands, or cancel them, before you close");
  }
  const JobHooks& hooks = context.main.hooks();
  return hooks.may_store ? hooks.may_store(context.main.request(), kind, name) : success();
}

}  // namespace entomb
