#include "sandbox/layer_tool/skopeo.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "core/base/format.hpp"
#include "core/job/image_config.hpp"
#include "core/text/text.hpp"
#include "sandbox/layer_tool/archive_reader.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::layer_tool {
namespace {

constexpr const char* skopeo_program = "/usr/bin/skopeo";
constexpr const char* logins_file = "/tmp/auth.json";

Error skopeos_error(std::string_view said) {
  if (said.find("file too large") != std::string_view::npos) return make_error(ErrorCode::too_large, "it is too large");
  // That much only repeats the helper's own name for the image.
  if (const size_t cause = said.find("\\\": "); cause != std::string::npos) said.remove_prefix(cause + 4);
  return make_error(ErrorCode::image_failed, "{}", said);
}

Error error_in_log(const std::string& log) {
  std::string_view said = trim(log);
  if (const size_t message = said.rfind(" msg=\""); message != std::string::npos) said.remove_prefix(message + 6);
  if (said.ends_with('"')) said.remove_suffix(1);
  return skopeos_error(said.empty() ? "skopeo has failed" : said);
}

bool may_pass(const Error& error) {
  constexpr const char* signs[] = {"500",  "502",     "503",     "504",         "429",         "toomanyrequests",
                                   " EOF", "timeout", "by peer", "broken pipe", "stream error"};
  const auto is_in_word = [&](size_t at) {
    return at < error.message.size() && std::isalnum(error.message[at] & 0xff) != 0;
  };
  const auto shows = [&](std::string_view sign) {
    for (size_t at = 0; (at = error.message.find(sign, at)) != std::string::npos; ++at) {
      if (!is_in_word(at + sign.size()) && (sign[0] == ' ' || !is_in_word(at - 1))) return true;
    }
    return false;
  };
  return error.is(ErrorCode::image_failed) && std::ranges::any_of(signs, shows);
}

// Skopeo 1.9 misreads a compressed archive. The first half of a pull leaves its plain copy for the second.
Result<std::string> plain_source(std::string source, Size most) {
  constexpr std::string_view archive = "docker-archive:/source";
  if (!source.starts_with(archive)) return source;
  const std::string plain = Skopeo::plain_archive;
  if (::access(plain.c_str(), F_OK) < 0) {
    ENTOMB_LET(const Fd given, open_at(AT_FDCWD, "/source", O_RDONLY));
    bool is_compressed = false;
    const Content content = [&](const ChunkSink& sink) -> Result<> {
      uint64_t offset = 0;
      const auto pass_on = [&](std::string_view bytes) {
        return sink(std::exchange(offset, offset + bytes.size()), bytes);
      };
      ENTOMB_LET(is_compressed, decompress(given.get(), pass_on));
      return success();
    };
    // The writer keeps to the limit, and leaves the disk its floor. It takes all of the content, whatever the size.
    LayerWriter writer(draft_folder, {.most = most, .owners = LayerWriter::Owners::none_kept});
    ENTOMB_TRY(writer.add("archive", {.mode = S_IFREG | 0600, .size = 1}, content));
    if (!is_compressed) {
      ::unlink(plain.c_str());
      return source;
    }
  }
  return source.replace(0, archive.size(), "docker-archive:" + plain);
}

}  // namespace

Result<> with_retries(const std::function<Result<>()>& attempt) {
  for (std::chrono::milliseconds pause(250);; pause *= 2) {
    Result<> outcome = attempt();
    if (outcome || !may_pass(outcome.error()) || pause > std::chrono::seconds(2)) return outcome;
    show_progress("Trying again");
    std::this_thread::sleep_for(pause);
  }
}

Result<Skopeo> Skopeo::prepare(const Field& order, std::string_view logins) {
  if (::access(skopeo_program, X_OK) < 0 && ::access("/usr/local/bin/skopeo", X_OK) < 0)
    return make_error(ErrorCode::system, "it takes skopeo under /usr").with_fix("install that");
  ENTOMB_LET(const Fd file, open_at(AT_FDCWD, logins_file, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  ENTOMB_TRY(write_all(file.get(), logins, logins_file));
  Skopeo skopeo;
  skopeo.flags_ = {"--authfile", logins_file, formatted("--tls-verify={}", is_set(order["verifies"]))};
  skopeo.largest_file_ = writer_options(order).most;
  ENTOMB_LET(skopeo.source_, plain_source(order["source"].text(), skopeo.largest_file_));
  return skopeo;
}

// fds 3 and 4 become its stdout and its stderr.
Result<Child> Skopeo::start(std::vector<std::string> words, std::span<const int> fds) const {
  const std::string script = formatted(R"(ulimit -f {}; exec "$@" >&3 2>&4)", largest_file_.bytes / 512 * 2);
  words.insert(words.begin(), {"sh", "-c", script, "sh", "skopeo", "--insecure-policy", "--tmpdir", draft_folder});
  words.insert(words.end(), flags_.begin(), flags_.end());
  return Child::start(words, environ, fds);
}

Result<std::string> Skopeo::read_config() const {
  const Fd out(::memfd_create("config", MFD_CLOEXEC));
  const Fd log(::memfd_create("log", MFD_CLOEXEC));
  ENTOMB_LET(Child child, start({"inspect", "--raw", "--config", source_}, std::array{out.get(), log.get()}));
  const bool has_failed = child.wait() != 0;
  const int printed = has_failed ? log.get() : out.get();
  ::lseek(printed, 0, SEEK_SET);
  Result<std::string> text = read_all(printed, "its configuration", ImageConfig::longest);
  if (!text) return text.error().with_code(ErrorCode::image_failed);
  return has_failed ? Result<std::string>(error_in_log(text.value())) : text;
}

Result<> Skopeo::send(std::string_view method, json::array arguments) {
  const std::string request = json_text(json::object{{"method", method}, {"args", std::move(arguments)}});
  if (send_message(socket_.get(), request.data(), request.size()) < 0) return os_error("cannot reach skopeo");
  return success();
}

Result<Skopeo::Reply> Skopeo::receive() {
  std::string text(size_t{64} << 10, '\0');
  PassedFds fds;
  const ssize_t size = receive_message(socket_.get(), text.data(), text.size(), fds);
  if (size <= 0) return make_error(ErrorCode::system, "skopeo has ended early").with_fix("it must be 1.7 or newer");
  text.resize(static_cast<size_t>(size));
  ENTOMB_LET(const json::value document, parse_json(text));
  std::optional<Error> unused;
  const Field root(document, unused);
  if (!is_set(root["success"])) return skopeos_error(root["error"].text());
  Reply reply{.value = root["value"] ? root["value"].value() : json::value(), .pipe = std::move(fds[0])};
  root["pipeid"].read(reply.pipe_number);
  return reply;
}

Result<Skopeo::Reply> Skopeo::call(std::string_view method, json::array arguments) {
  ENTOMB_TRY(send(method, std::move(arguments)));
  return receive();
}

// Skopeo closes its end of the pipe only when it has been told to finish, and has sent all.
Result<> Skopeo::read_piped(const Reply& reply, const std::function<Result<>(int pipe)>& read) {
  ::fcntl(reply.pipe.get(), F_SETPIPE_SZ, 1 << 20);
  ENTOMB_TRY(send("FinishPipe", {reply.pipe_number}));
  Result<> outcome = read(reply.pipe.get());
  // If the bytes have only ended early, skopeo knows the cause.
  if (char more = 0; !outcome && ::read(reply.pipe.get(), &more, 1) != 0) return outcome;
  ENTOMB_TRY(receive());
  return outcome;
}

Result<json::value> Skopeo::read_document(const Reply& reply) {
  std::string text;
  ENTOMB_TRY(read_piped(reply, [&](int pipe) -> Result<> {
    ENTOMB_LET(text, read_all(pipe, "its manifest", 4 * ImageConfig::longest));
    return success();
  }));
  return parse_json(text);
}

Result<std::string> Skopeo::open() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) < 0) return os_error("cannot start skopeo");
  socket_.reset(ends[0]);  // An earlier proxy ends on this.
  {
    const Fd theirs(ends[1]);
    ENTOMB_LET(const Fd nothing, open_at(AT_FDCWD, "/dev/null", O_WRONLY));
    ENTOMB_TRY(
        start({"experimental-image-proxy", "--sockfd", "5"}, std::array{nothing.get(), nothing.get(), theirs.get()}));
  }
  ENTOMB_TRY(call("Initialize", {}));
  ENTOMB_LET(const Reply opened, call("OpenImage", {source_}));
  image_ = opened.value;
  ENTOMB_LET(const Reply reply, call("GetManifest", json::array(1, image_)));
  ENTOMB_LET(manifest_, read_document(reply));
  return reply.value.is_string() ? std::string(reply.value.get_string()) : "";
}

Result<json::value> Skopeo::read_converted_config() {
  ENTOMB_LET(const Reply reply, call("GetFullConfig", json::array(1, image_)));
  return read_document(reply);
}

Result<> Skopeo::read_blob(const Field& descriptor, const std::function<Result<>(int pipe)>& read) {
  uint64_t size = 0;
  descriptor["size"].read(size);
  ENTOMB_LET(const Reply reply, call("GetBlob", {image_, descriptor["digest"].text(), size}));
  return read_piped(reply, read);
}

}  // namespace entomb::layer_tool
