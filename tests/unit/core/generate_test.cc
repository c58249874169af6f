#include <cmath>
#include <numeric>

#include "core/support.h"
#include "generate/scheduler.h"

namespace gloam {
namespace {

using testing::ElementsAre;

// How often each token is drawn from the probabilities 0.1, 0.4, 0.2 and 0.3.
std::vector<double> shares(const Sampling& settings) {
  constexpr int kDraws = 20000;
  std::array values = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  HostLogits logits(values);
  Sampler sampler(settings);
  std::vector<double> result(logits.size());
  for (int draw = 0; draw < kDraws; ++draw) result[sampler.choose(logits)] += 1.0 / kDraws;
  return result;
}

auto about(const std::vector<double>& expected) { return testing::Pointwise(testing::DoubleNear(0.015), expected); }

TEST(Sampler, GreedyTakesTheFirstOfTheBest) {
  std::array values = {1.0F, 3.0F, 3.0F};
  EXPECT_EQ(Sampler({}).choose(HostLogits().over(values)), 1);
}

TEST(Logits, EditsApplyInOrderAndOnlyWithinTheRow) {
  std::array values = {4.0F, -4.0F, 1.0F, 2.0F, 3.0F};
  HostLogits logits(values);
  for (const TokenId token : {0, 1, 5}) logits.penalize(token, 2);
  logits.add(0, 0.5);
  logits.forbid(4, 99);
  logits.allow_only({4, 1, 0, 1, 3});
  EXPECT_THAT(values, ElementsAre(2.5, -8, Logits::kNever, 2, Logits::kNever));
  EXPECT_EQ(logits.best_of(1, 5).token, 3);
  EXPECT_FLOAT_EQ(logits.log_sum_exp_of(1, 5), std::log(std::exp(-8.0F) + std::exp(2.0F)));
}

TEST(Sampler, DrawsByTheShapedDistribution) {
  EXPECT_THAT(shares({.temperature = 1}), about({0.1, 0.4, 0.2, 0.3}));
  EXPECT_THAT(shares({.temperature = 0.5}), about({1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_k = 2}), about({0, 4 / 7.0, 0, 3 / 7.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.75}), about({0, 4 / 9.0, 2 / 9.0, 3 / 9.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0}), about({0, 1, 0, 0}));
}

TEST(Sampler, TheSeedDecides) {
  EXPECT_EQ(shares({.temperature = 1, .seed = 5}), shares({.temperature = 1, .seed = 5}));
  EXPECT_NE(shares({.temperature = 1, .seed = 5}), shares({.temperature = 1, .seed = 6}));
}

// The share of 3,000 steps that draft, if drafting gives this many tokens for twice the time.
double drafting_share(DraftGovernor& governor, Index tokens_with_drafts) {
  double drafting = 0;
  for (int step = 0; step < 3000; ++step) {
    drafting += governor.drafts() ? 1 : 0;
    governor.drafts() ? governor.record(tokens_with_drafts, 2) : governor.record(1, 1);
  }
  return drafting / 3000;
}

TEST(DraftGovernor, DraftsOnlyWhileItPays) {
  DraftGovernor governor;
  EXPECT_LT(drafting_share(governor, 1), 0.1);
  EXPECT_GT(drafting_share(governor, 3), 0.7);
  EXPECT_LT(drafting_share(governor, 1), 0.2);
}

// A model that counts upwards, and whose EOS ids are 50 and 20.
class SchedulerTest : public testing::Test {
 protected:
  void submit(Scheduler& scheduler, Request request) {
    request.on_finish = [this](Generation generation) { finished.push_back(std::move(generation)); };
    scheduler.submit(std::move(request));
  }
  Generation generate(Request request) {
    Scheduler scheduler(decoder, {});
    submit(scheduler, std::move(request));
    scheduler.run_to_end(watcher);
    return finished.back();
  }

  ScriptedProgram program{[](const Tokens& tokens, float /*audio*/) { return certainly(tokens.back() + 1, 100); }};
  Decoder decoder{nullptr, program, {.eos = {50, 20}}, /*context=*/16};
  Watcher watcher;
  std::vector<Generation> finished;
};

TEST_F(SchedulerTest, AnyEosEndsARequest) {
  EXPECT_THAT(generate({.prompt = {17}}).tokens, ElementsAre(18, 19));
  EXPECT_EQ(finished.back().finish, Finish::kEos);
}

TEST_F(SchedulerTest, ARequestsEosListReplacesTheModels) {
  EXPECT_THAT(generate({.prompt = {18}, .eos = Tokens{22}}).tokens, ElementsAre(19, 20, 21));
}

TEST_F(SchedulerTest, TheCapAndTheContextAreReported) {
  EXPECT_THAT(generate({.prompt = {1}, .max_tokens = 2}).tokens, ElementsAre(2, 3));
  EXPECT_EQ(generate({.prompt = {1}}).tokens.size(), 15);
  EXPECT_THAT(finished, testing::Each(testing::Field(&Generation::finish, Finish::kLength)));
  EXPECT_THAT([&] { generate({.prompt = Tokens(16)}); }, fails_with("context of 16"));
}

TEST_F(SchedulerTest, RequestsJoinAndLeaveABoundedBatch) {
  Scheduler scheduler(decoder, {.sequences = 2, .prompt_rows = 3});
  submit(scheduler, {.prompt = {17}});
  submit(scheduler, {.prompt = {0, 0, 0, 0, 0, 0, 0, 0, 0, 48}});
  submit(scheduler, {.prompt = {19}});
  scheduler.run_to_end(watcher);
  // The long prompt goes in chunks beside the first request's tokens, and the third takes the first one's place.
  EXPECT_EQ(program.rows_run, (std::vector<std::vector<Index>>{{1, 2}, {1, 3}, {1, 3}, {2, 1}, {1}}));
  ASSERT_EQ(finished.size(), 3);
  EXPECT_THAT(finished[2].tokens, ElementsAre(49));
}

TEST_F(SchedulerTest, APausedRequestGivesUpItsPlaceAndLosesNoWork) {
  Scheduler scheduler(decoder, {.sequences = 1});
  bool paused = false;
  submit(scheduler, {.prompt = {0, 0, 17}, .is_paused = [&] { return paused; }});
  submit(scheduler, {.prompt = {0, 48}});
  scheduler.step(watcher);
  paused = true;
  for (int step = 0; step < 3; ++step) scheduler.step(watcher);
  paused = false;
  scheduler.run_to_end(watcher);
  EXPECT_EQ(program.rows_run, (std::vector<std::vector<Index>>{{3}, {2}, {1}, {1}, {1}}));
  ASSERT_EQ(finished.size(), 2);
  EXPECT_THAT(finished[0].tokens, ElementsAre(49));
  EXPECT_THAT(finished[1].tokens, ElementsAre(18, 19));
}

TEST_F(SchedulerTest, ASharedPrefixIsNotRunAgain) {
  Prefix prefix;
  generate({.prompt = {1, 2, 3, 18}, .prefix = &prefix});
  program.rows_run.clear();
  generate({.prompt = {1, 2, 3, 18, 19, 7, 49}, .prefix = &prefix});
  generate({.prompt = {1, 2, 49}, .prefix = &prefix});
  EXPECT_EQ(program.rows_run, (std::vector<std::vector<Index>>{{2}, {1}}));
}

TEST_F(SchedulerTest, PromptsThatArriveTogetherRunTheirCommonPartOnce) {
  Scheduler scheduler(decoder, {.kept_tokens = 100});
  for (const TokenId last : {19, 49}) submit(scheduler, {.prompt = {1, 2, 3, 4, 5, 6, last}});
  for (const Index ticket : {1, 2, 1, 2, 1}) scheduler.step_for(ticket, 2, watcher);
  EXPECT_EQ(program.rows_run, (std::vector<std::vector<Index>>{{2}, {2}, {2}, {1}, {1}}));
  EXPECT_EQ(finished.size(), 2);
}

TEST_F(SchedulerTest, OnlyTheLatestPrefixesAreKept) {
  Scheduler scheduler(decoder, {.kept_tokens = 8});
  std::vector<Index> reused;
  for (const TokenId first : {1, 2, 1, 3, 2, 3}) {
    submit(scheduler, {.prompt = {first, 7, 7, 19}});
    scheduler.run_to_end(watcher);
    reused.push_back(finished.back().reused);
  }
  EXPECT_THAT(reused, ElementsAre(0, 0, 3, 0, 0, 3));
}

TEST_F(SchedulerTest, OneRequestsFailureLeavesTheOthersWhole) {
  Scheduler scheduler(decoder, {});
  submit(scheduler, {.prompt = {1}, .process_logits = [](auto /*generated*/, Logits& /*logits*/) { fail("broken"); }});
  submit(scheduler, {.prompt = {17}});
  EXPECT_THAT([&] { scheduler.step(watcher); }, fails_with("broken"));
  scheduler.cancel(1);
  scheduler.run_to_end(watcher);
  EXPECT_THAT(finished.at(0).tokens, ElementsAre(18, 19));
}

TEST_F(SchedulerTest, LogitsThatAreNotNumbersAreAnError) {
  ScriptedProgram broken([](const Tokens& /*tokens*/, float /*audio*/) { return std::vector{1.0F, NAN}; });
  Decoder broken_decoder(nullptr, broken, {}, 16);
  Scheduler scheduler(broken_decoder, {});
  submit(scheduler, {.prompt = {0}});
  EXPECT_THAT([&] { scheduler.run_to_end(watcher); }, fails_with("not finite"));
}

}  // namespace
}  // namespace gloam
