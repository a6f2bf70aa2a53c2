#include "cli/server/stdin_sender.hpp"

namespace entomb::cli {

StdinSender::StdinSender(Loop& loop, Client& client, Fd source)
    : client_(client), source_(std::move(source)), reader_(loop, source_.get()) {}

void StdinSender::start(json::object address) {
  address_ = std::move(address);
  read_more();
}

void StdinSender::read_more() {
  reader_.read(size_t{128} << 10, [this](const std::string& bytes, int error) {
    if (error == 0) return send(bytes);
    error_ = os_error("cannot read it", error, ErrorCode::input_failed).with_field("stdin");
    client_.send("cancel", json_text(address_), [](const Result<json::value>&) {});
  });
}

void StdinSender::send(std::string_view bytes) {
  json::object params = address_;
  put_bytes(params, bytes);
  params["end"] = bytes.empty();
  client_.send("write", json_text(params), [this, is_end = bytes.empty()](const Result<json::value>& answer) {
    if (!is_end && answer && answer.value().at("taken") == true) read_more();
  });
}

}  // namespace entomb::cli
