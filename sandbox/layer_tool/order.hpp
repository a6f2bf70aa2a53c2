#pragma once

#include "core/layers/layer_writer.hpp"
#include "core/text/fields.hpp"

// The layer tool is the program of every helper that works on images and caches: entomb-layers TASK ORDER. The order is
// JSON, and the answer is as sandbox/helper/answer.hpp describes it. sandbox/image/layer_jobs.cpp starts it.
namespace entomb::layer_tool {

// Each is defined in the file of its name, which lists the members of its order.
Result<> read_config(const Field& order);
Result<> unpack(const Field& order);
Result<> store(const Field& order);
Result<> export_image(const Field& order);
Result<> write_secrets(const Field& order);
Result<> copy(const Field& order);
Result<> survey(const Field& order);  // In copy.cpp.

// New layers go here, as 0, 1 and so on.
constexpr const char* draft_folder = "/draft";

void answer(std::string_view word, std::string_view value = {});
// A line for whoever watches.
void show_progress(std::string_view line);
Result<std::string> read_input();

bool is_set(const Field& field);
std::vector<std::string> texts_of(const Field& field);

// From the members that all orders for new layers have: `most`, and `keeps_owners`.
LayerWriter::Options writer_options(const Field& order);
// Makes the folder for the new layer of this number.
Result<std::string> make_layer_folder(size_t number);
// As "layer BYTES HAS_OTHER_OWNERS DIGEST", with its warnings.
void answer_with_layer(const LayerWriter::Written& layer);

}  // namespace entomb::layer_tool
