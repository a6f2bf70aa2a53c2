#include "tests/simulation/process.hpp"

#include <fcntl.h>
#include <sys/un.h>

#include <csignal>

#include "core/base/format.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::simulation {
namespace {

// A worker sends a whole spec before the world reads any of it, so the socket must have room for the largest.
constexpr int largest_spec = 256 << 10;

Program program_in(const wire::CommandSpec& spec, const char* strings) {
  const auto next = [&] {
    std::string text = strings;
    strings += text.size() + 1;
    return text;
  };
  next();  // The working folder.
  next();  // The search path.
  next();  // The user.
  Program program;
  while (program.argv.size() < spec.argument_count) program.argv.push_back(next());
  return program;
}

// The reader may have let go.
void print(const Fd& stream, std::string_view bytes) { (void)!::write(stream.get(), bytes.data(), bytes.size()); }

}  // namespace

void Process::get_ready(int init, bool piped) {
  soon([this, init, piped] { report_ready(init, piped); });
  // Another process of an open sandbox can kill a runner.
  if (!is_main() && world_.one_in(20))
    after(world_.up_to(5ms), [this] { took_spec_ ? void() : end({.status = SIGKILL}); });
}

bool Process::stop(bool by_force) {
  prompted_ = true;
  return by_force || ended_ || script_ == nullptr || script_->kind != Script::Kind::ignores_sigterm;
}

void Process::die_soon() {
  soon([this] { end({.status = is_open_ ? 0 : SIGKILL}); });
}

void Process::end(wire::Report report) {
  if (std::exchange(ended_, true)) return;
  drop_plans();
  report.unprompted = !prompted_;
  report.took_spec = took_spec_;
  if (started_) {
    report.started_ns = started_->time_since_epoch().count();
    report.wall_ns = (world_.now() - *started_).count();
    report.over_wall = report.wall_ns > spec_.wall_ns;
    report.lingers = !is_main() && !prompted_ && world_.one_in(4);
    if (spec_.is_warm && world_.one_in(8)) report.cold_start = wire::ColdStart::files_changed;
  }
  if (!task_.empty()) host_.reached.insert(task_ + (prompted_ ? ", cancelled" : ""));
  note_death();
  gate_.reset();
  connection_.reset();
  const Fd files(spec_.keep_files ? ::open(host_.files.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  const std::array fds{files.get(), files.get(), files.get(), files.get()};
  say(report, std::span(fds).first(files ? 4 : 0));
}

void Process::report_ready(int init, bool piped) {
  std::array<int, 8> ends{};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  ::setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &largest_spec, sizeof largest_spec);
  for (const size_t at : {2, 4, 6}) require(::pipe2(&ends[at], O_CLOEXEC | O_NONBLOCK) == 0, "pipe2");
  const std::array theirs{Fd(ends[1]), Fd(ends[2]), Fd(ends[4]), Fd(ends[7])};
  socket_ = Fd(ends[0]);
  out_ = Fd(ends[3]);
  err_ = Fd(ends[5]);
  in_ = Fd(ends[6]);
  std::vector<int> fds{theirs[0].get(), theirs[1].get(), theirs[2].get()};
  if (init >= 0) fds.insert(fds.begin(), init);
  if (piped) fds.push_back(theirs[3].get());
  if (is_main() && proxy_) fds.push_back(proxy_.get());
  say({.kind = wire::Report::Kind::ready}, fds);
  when_readable(socket_, [this] { take_spec(); });
}

void Process::take_spec() {
  static std::array<char, largest_spec> bytes;
  PassedFds fds;
  const ssize_t size = receive_message(socket_.get(), bytes.data(), bytes.size(), fds);
  if (size <= 0) return end({.failure = {wire::Step::inputs, EPIPE}});
  took_spec_ = true;
  std::memcpy(static_cast<void*>(&spec_), bytes.data(), sizeof spec_);
  require(sizeof spec_ + spec_.string_bytes <= static_cast<size_t>(size), "a spec has arrived in pieces");
  const size_t partners_first = spec_.notes_given ? 1 : 0;  // The log of given files comes before its ends.
  require(
      fds.size() == partners_first + (spec_.has_partner ? 3U : 0U) + (spec_.is_warm || spec_.brings_program ? 1U : 0U),
      "a spec has the wrong fds");
  is_open_ = spec_.action == wire::CommandSpec::Action::open;
  if (is_open_) return start(out_, "");
  Program program = program_in(spec_, &bytes[sizeof spec_]);
  program.draft = draft;
  if (!spec_.has_partner) return execute(program);
  in_ = std::move(fds[partners_first]);
  out_ = std::move(fds[partners_first + 1]);
  gate_ = std::move(fds[partners_first + 2]);
  meet_partner(program);
}

// Neither runs until both are ready.
void Process::meet_partner(const Program& program) {
  print(gate_, "r");
  when_readable(gate_, [this, program] {
    char ready = 0;
    if (::read(gate_.get(), &ready, 1) != 1) return end({.failure = {wire::Step::partner}});
    host_.reached.insert("partners met");
    execute(program);
  });
}

void Process::execute(const Program& program) {
  if (const auto reply = reply_as_helper(program, world_)) return act_as_helper(*reply);
  const std::string& number = program.argv.back();
  script_ = &host_.scripts.at(std::stoul(number));
  ++script_->runs;
  if (script_->kind == Script::Kind::is_missing) return end({.failure = {wire::Step::exec, ENOENT}});
  script_->alive = true;
  if (spec_.is_warm) host_.reached.insert("warm start");
  if (script_->kind == Script::Kind::floods) {
    start(spec_.has_partner ? err_ : out_, std::string(5000, 'x'));
  } else {
    start(out_, number);
  }
  if (proxy_) use_proxy();
  after(script_->length, [this] { act(); });
}

void Process::start(const Fd& stream, const std::string& output) {
  started_ = world_.now();
  print(stream, output);
  soon([this] { say({.kind = wire::Report::Kind::started, .started_ns = started_->time_since_epoch().count()}); });
  after(Duration(spec_.wall_ns + spec_.grace_ns) + 500ms, [this] { end({.status = SIGKILL}); });
}

void Process::act_as_helper(const HelperReply& reply) {
  task_ = reply.task;
  start(out_, reply.output);
  after(world_.up_to(world_.one_in(4) ? 300ms : 5ms), [this, code = reply.exit_code] { end({.status = code << 8}); });
}

void Process::use_proxy() {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  ::getsockname(proxy_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  connection_.reset(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  require(::connect(connection_.get(), reinterpret_cast<sockaddr*>(&address), size) == 0, "connect");
  print(connection_, formatted("CONNECT {} HTTP/1.1\r\n\r\n", world_.one_in(3) ? denied_target : allowed_target));
  when_readable(connection_, [this] { read_from_proxy(); });
}

void Process::read_from_proxy() {
  std::array<char, 1024> bytes;
  const ssize_t size = ::read(connection_.get(), bytes.data(), bytes.size());
  if (size <= 0) return connection_.reset();
  script_->from_proxy.append(bytes.data(), static_cast<size_t>(size));
  when_readable(connection_, [this] { read_from_proxy(); });
}

void Process::act() {
  using Kind = Script::Kind;
  if (script_->kind == Kind::succeeds) return end({});
  if (script_->kind == Kind::fails) return end({.status = 3 << 8});
  if (script_->kind == Kind::crashes) return end({.status = SIGSEGV});
  if (script_->kind == Kind::hogs_memory) return end({.out_of_memory = true, .status = SIGKILL});
  if (script_->kind == Kind::burns_cpu) return end({.over_cpu = true, .status = SIGKILL});
}

void Process::note_death() {
  if (script_ != nullptr) script_->alive = false;
}

void Process::say(wire::Report report, std::span<const int> fds) {
  report.command = number_;
  say_(report, fds);
}

}  // namespace entomb::simulation
