// Two partners that take turns to write a line, beside the same two programs on bare pipes.

#include "bench/compare/compare.hpp"

namespace entomb::bench {

void compare_partners() {
  const std::string program = work_folder() + "/exchange";
  std::filesystem::copy_file(EXCHANGE_PROGRAM, program);
  Request job{.argv = {program, "100000"}, .mounts = {{program}}};
  job.partner = std::make_shared<const Request>(Request{.argv = {program}, .mounts = {{program}}});
  Request transcribed = job;
  transcribed.transcript = true;

  Rig rig({});
  Samples bare;
  Samples partners;
  Samples with_transcript;
  shell("mkfifo back");
  for (int round = 0; round < 5; ++round) {
    bare.time([&] { shell("./exchange 100000 <back | ./exchange >back"); });
    partners.time([&] { rig.run(job); });
    with_transcript.time([&] { rig.run(transcribed); });
  }
  median_row("100,000 exchanges between partners", partners, bare, "bare pipes");
  median_row("the same with a transcript", with_transcript, bare, "bare pipes");
}

}  // namespace entomb::bench
