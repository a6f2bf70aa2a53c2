// Runs several commands in one open sandbox, and moves files in and out of it.
#include <entomb/entomb.hpp>
#include <iostream>

namespace {

using namespace std::chrono_literals;

entomb::Result<> work(entomb::Engine& engine, const std::string& box) {
  ENTOMB_TRY(engine.write(box, "src/name", "world"));
  engine.exec(box, {.argv = {"sh", "-c", "echo $GREETING $(cat src/name) >src/out"}});
  ENTOMB_LET(const std::string greeting, engine.read(box, "src/out"));
  std::cout << greeting;

  // A limit ends the command, and the sandbox stays open.
  std::cout << name_of(engine.exec(box, {.argv = {"sleep", "999"}, .limits = {.wall = 10ms}}).verdict) << '\n';

  ENTOMB_TRY(engine.get(box, "src/", "copy", true));
  ENTOMB_TRY(engine.put(box, "copy", "/tmp/again"));
  std::cout << engine.exec(box, {.argv = {"ls", "/tmp/again"}}).out.kept;
  return entomb::success();
}

entomb::Result<> open_and_work() {
  ENTOMB_LET(const auto engine, entomb::Engine::create({}));
  ENTOMB_LET(const std::string box, engine->open({.env = {{"GREETING", "hello"}}}));
  const entomb::Result<> outcome = work(*engine, box);
  std::cout << name_of(engine->close(box).verdict) << '\n';
  return outcome;
}

}  // namespace

int main() {
  const entomb::Result<> outcome = open_and_work();
  if (!outcome) std::cerr << outcome.error().message << '\n';
  return outcome ? 0 : 1;
}
