#pragma once

#include "cli/job/executor.hpp"
#include "ring/supervisor/helpers/trees.hpp"

namespace entomb::cli {

// A pull or an export, in the two forms that it has: for a server, and for a supervisor of this command's own.
struct ImageWork {
  const GivenRequest& given;
  std::string name;
  const char* method;
  json::object params;
  std::function<Ticket(Trees&, Trees::Client, Trees::Receiver)> start;
  std::function<void(std::string_view)> on_output;
};

// Gives the server's answer, or one like it. It is unset if the user has interrupted the work.
Result<std::optional<json::value>> do_image_work(const Arguments& arguments, const ImageWork& work);

// Prints such an answer.
Result<> tell_of_stored(const Arguments& arguments, const json::value& image);

// Whose images or caches a command means, without a server.
std::string owner_of_trees(const Arguments& arguments);
// With a server: adds --principal to a call's params.
json::object with_owner(const Arguments& arguments, json::object params);

}  // namespace entomb::cli
