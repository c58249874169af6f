#include <cmath>

#include "core/support.h"
#include "generate/scheduler.h"

namespace gloam {
namespace {

// Token 1 is the likelier start, but what follows it is a guess. After 2 comes 3, and then the end.
std::vector<float> garden_path(const Tokens& tokens, float /*audio*/) {
  std::vector<float> odds = {0.97F, 0.01F, 0.01F, 0.01F};
  if (tokens.size() == 1) odds = {0.01F, 0.54F, 0.44F, 0.01F};
  if (tokens.size() == 2)
    odds = tokens[1] == 2 ? std::vector{0.01F, 0.01F, 0.01F, 0.97F} : std::vector{0.01F, 0.35F, 0.32F, 0.32F};
  for (float& value : odds) value = std::log(value);
  return odds;
}

TEST(BeamSearch, FindsWhatGreedyMissesInTheSameBatch) {
  ScriptedProgram program(garden_path);
  Decoder decoder(nullptr, program, {.eos = {0}}, 99);
  Scheduler scheduler(decoder, {});
  std::array<Generation, 3> results;
  for (Index beams = 1; Generation& result : results)
    scheduler.submit(
        {.prompt = {3}, .beams = beams++, .on_finish = [&result](Generation made) { result = std::move(made); }});
  Watcher watcher;
  scheduler.run_to_end(watcher);
  EXPECT_EQ(results[0].tokens, (Tokens{1, 1}));
  EXPECT_EQ(results[1].tokens, (Tokens{2, 3}));
  EXPECT_EQ(results[2].tokens, (Tokens{2, 3}));
  EXPECT_THAT(results[1].log_probabilities,
              testing::Pointwise(testing::FloatNear(1e-5), {std::log(0.44F), std::log(0.97F)}));
}

}  // namespace
}  // namespace gloam
