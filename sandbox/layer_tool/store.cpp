// Makes one new layer. Its order has:
//   sources          what goes into it, the uppermost first: a job's changes, and layers that are merged with those
//   below            what it is to lie on, as one folder, if anything
//   host_folder      the one of the sources that is a folder of the host, if any
//   is_hashed        whether its digest is wanted
//   is_cache         then its input is the list of GivenFiles, `before` is the cache as the job got it, and the answer
//                    has `change`, which is none, slight or real, and `top`: the owner, group and mode of its folder
//   hides_workspace  whether the job started without the image's workspace
//   is_build_step    then what the job wrote to /etc/hosts and its like is left out, as in Docker
//   workspace        layers whose files go into /workspace, if any

#include "core/base/format.hpp"
#include "core/layers/layer_copy.hpp"
#include "sandbox/layer_tool/cache_review.hpp"
#include "sandbox/layer_tool/order.hpp"

namespace entomb::layer_tool {

Result<> store(const Field& order) {
  LayerStack sources(texts_of(order["sources"]));
  const LayerStack below(texts_of(order["below"]));
  if (is_set(order["hides_workspace"])) sources.made_opaque = "workspace";
  if (is_set(order["is_build_step"])) sources.left_out = {"etc/hosts", "etc/hostname", "etc/resolv.conf"};
  if (is_set(order["is_cache"])) {
    if (struct stat top{}; ::stat(sources.roots()[0].c_str(), &top) == 0)
      answer("top", formatted("{} {} {}", top.st_uid, top.st_gid, top.st_mode));
    ENTOMB_LET(const std::string given, read_input());
    ENTOMB_LET(CacheReview review, CacheReview::make(sources.roots()[0], LayerStack(texts_of(order["before"])), given));
    constexpr const char* change_names[] = {"none", "slight", "real"};
    answer("change", change_names[static_cast<size_t>(review.change)]);
    if (review.change == CacheReview::Change::none) return success();
    sources.left_out = std::move(review.left_out);
  }

  LayerWriter::Options options = writer_options(order);
  options.has_layers_below = !below.roots().empty();
  options.is_hashed = is_set(order["is_hashed"]);
  ENTOMB_LET(const std::string folder, make_layer_folder(0));
  LayerWriter writer(folder, options);
  LayerCopy copy(sources, below, writer);
  order["host_folder"].read(copy.host_folder);
  ENTOMB_TRY(copy.run());
  if (!copy.first_unreadable.empty())
    answer("warning", "left out what the job's user cannot read, such as ./" + copy.first_unreadable);
  if (const LayerStack workspace(texts_of(order["workspace"])); !workspace.roots().empty())
    ENTOMB_TRY(LayerCopy(workspace, LayerStack({}), writer).run("workspace"));
  ENTOMB_LET(const LayerWriter::Written layer, writer.finish());
  answer_with_layer(layer);
  return success();
}

}  // namespace entomb::layer_tool
