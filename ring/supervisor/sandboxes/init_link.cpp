#include "ring/supervisor/sandboxes/init_link.hpp"

#include "sandbox/supervisor/reports/report.hpp"
#include "sandbox/supervisor/spawn/launcher_process.hpp"

namespace entomb {

void InitLink::start(int control, ExitWatch& exit) {
  control_ = control;
  exit_ = &exit;
  await_reports();
}

void InitLink::stop() {
  event_.reset();
  control_ = -1;
  if (exit_ != nullptr) std::exchange(exit_, nullptr)->when_exited({});
}

void InitLink::send(wire::Instruction::Kind kind, uint32_t command, std::span<const int> fds) const {
  require(control_ >= 0, "an instruction for a sandbox that has no init");
  const wire::Instruction instruction{kind, command};
  const std::string_view bytes(reinterpret_cast<const char*>(&instruction), sizeof instruction);
  if (send_to_launcher(control_, bytes, fds, MSG_DONTWAIT) < 0) ::shutdown(control_, SHUT_WR);
}

void InitLink::dismiss(Loop::Callback on_exited) {
  ::shutdown(control_, SHUT_RDWR);
  exit_->when_exited(std::move(on_exited));
}

void InitLink::await_reports() {
  event_ = loop_.when_readable(control_, [this] { take_reports(); });
}

void InitLink::take_reports() {
  for (;;) {
    PassedFds fds;
    const auto report = receive_report(control_, fds);
    if (!report && errno == EAGAIN) return await_reports();
    if (!report) break;
    handlers_.on_report(*report, fds);
    if (report->kind == wire::Report::Kind::ended && report->command == wire::main_command) return;
  }
  dismiss(handlers_.on_vanished);  // It may be alive, and have spoken nonsense.
}

}  // namespace entomb
