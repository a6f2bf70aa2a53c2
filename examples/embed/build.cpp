// Builds an image from a Dockerfile, and shows its steps.
#include <entomb/entomb.hpp>
#include <iostream>

namespace {

void show(const entomb::BuildEvent& event) {
  if (event.state == entomb::BuildEvent::State::started) std::cout << event.text << '\n';
}

entomb::Result<> build() {
  ENTOMB_LET(const auto engine, entomb::Engine::create({.store = {"state"}}));
  ENTOMB_LET(const entomb::BuiltImage image,
             engine->build({.tag = "empty", .text = "FROM scratch\nWORKDIR /app"}, show));
  std::cout << image.digest << '\n';
  return entomb::success();
}

}  // namespace

int main() {
  const entomb::Result<> outcome = build();
  if (!outcome) std::cerr << outcome.error().message << '\n';
  return outcome ? 0 : 1;
}
