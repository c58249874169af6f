// These also run under ThreadSanitizer.
#include "server/work/worker.h"

#include "core/support.h"
#include "generate/scheduler.h"

namespace gloam::server {
namespace {

using namespace std::chrono_literals;

// Aborts in the end, since a worker that is stuck could not be joined.
void wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 2min;
  for (; !condition(); std::this_thread::sleep_for(1ms)) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    ADD_FAILURE() << "it never happened";
    std::abort();
  }
}

std::string wait_for_all(Channel& channel) {
  std::string all;
  wait_until([&] {
    const Channel::Update update = channel.receive(1s);
    all += update.bytes;
    if (update.failure) std::rethrow_exception(update.failure);
    return update.closed;
  });
  return all;
}

std::shared_ptr<Channel> submit(Worker& worker, const std::function<void(Channel&)>& step) {
  auto channel = std::make_shared<Channel>();
  worker.submit(channel, [step](Channel& own) -> Step { return [&] { step(own); }; });
  return channel;
}

void never_ends(Channel& channel) {
  for (;; std::this_thread::sleep_for(1ms)) channel.poll();
}

// Each of its steps adds its name to `log`, which only the worker's thread may touch until the worker is gone.
std::shared_ptr<Channel> submit_steps(Worker& worker, char name, int steps, std::string& log) {
  return submit(worker, [name, left = std::make_shared<int>(steps), &log](Channel& channel) {
    log += name;
    if (--*left == 0) channel.close();
  });
}

// The order of the steps of requests a, b, c and so on, which have these lengths and arrive together.
std::string order_of_steps(Index batch, const std::vector<int>& lengths) {
  FairLock device_lock;
  std::string log;
  {
    Worker worker(device_lock, {.running = batch});
    std::vector<std::shared_ptr<Channel>> channels;
    channels.reserve(lengths.size());
    std::unique_lock held_back(device_lock);
    for (const int length : lengths)
      channels.push_back(submit_steps(worker, static_cast<char>('a' + channels.size()), length, log));
    held_back.unlock();
    for (const auto& channel : channels) wait_for_all(*channel);
  }
  return log;
}

// A model that counts upwards to the next multiple of 50.
struct Counter {
  explicit Counter(FairLock& device_lock) : worker(device_lock, {.running = 4}) {}

  std::shared_ptr<Channel> count_from(TokenId first) {
    auto shared = std::make_shared<Channel>();
    worker.submit(shared, [this, first](Channel& channel) -> Step {
      Request request{.prompt = {1, 2, 3, 4, 5, first}};
      request.on_token = [&](std::span<const TokenId> generated, Logits& /*logits*/) {
        channel.send(std::string(1, static_cast<char>(generated.back())));
        return true;
      };
      request.is_paused = [&] { return channel.is_paused(); };
      request.on_finish = [&](const Generation& /*generation*/) { channel.close(); };
      const Index ticket = scheduler.submit(std::move(request));
      const std::shared_ptr<void> canceller(nullptr, [this, ticket](void* /*nothing*/) { scheduler.cancel(ticket); });
      return [this, ticket, canceller, &channel] { scheduler.step_for(ticket, 2, channel); };
    });
    return shared;
  }

  ScriptedProgram program{[](const Tokens& tokens, float /*audio*/) { return certainly(tokens.back() + 1, 101); }};
  Decoder decoder{nullptr, program, {.eos = {50, 100}}, /*context=*/100};
  Scheduler scheduler{decoder, {.sequences = 4, .kept_tokens = 200}};
  Worker worker;
};

TEST(Worker, ManyClientsOfTwoModelsGetTheirOwnAnswersOrLeave) {
  FairLock device_lock;
  std::array models = {std::make_unique<Counter>(device_lock), std::make_unique<Counter>(device_lock)};
  const auto client = [&](int number) {
    for (int round = 0; round < 40; ++round) {
      Counter& model = *models.at((number + round) % 2);
      const std::shared_ptr<void> slot = model.worker.reserve();
      const TokenId first = (7 * number + 13 * round) % 100;
      const std::shared_ptr<Channel> channel = model.count_from(first);
      if (round % 3 == 0) {
        channel->receive(std::chrono::milliseconds(number % 2));
        channel->cancel();
        continue;
      }
      std::string expected;
      for (TokenId token = first + 1; token % 50 != 0; ++token) expected += static_cast<char>(token);
      EXPECT_EQ(wait_for_all(*channel), expected);
    }
  };
  std::vector<std::jthread> clients;
  clients.reserve(12);
  for (int number = 0; number < 12; ++number) clients.emplace_back(client, number);
  clients.clear();
  for (const auto& model : models) wait_until([&] { return model->worker.running() + model->worker.waiting() == 0; });
}

TEST(Worker, PlacesAreBoundedAndComeBack) {
  FairLock device_lock;
  Worker worker(device_lock, {.running = 1, .waiting = 1});
  std::vector slots = {worker.reserve(), worker.reserve(), worker.reserve()};
  EXPECT_THAT(slots, testing::ElementsAre(testing::NotNull(), testing::NotNull(), testing::IsNull()));
  slots[0].reset();
  EXPECT_NE(worker.reserve(), nullptr);
}

TEST(Worker, AnAbandonedRequestEndsWithinItsStepOrNeverStarts) {
  FairLock device_lock;
  Worker worker(device_lock, {.running = 1});
  const auto running = submit(worker, never_ends);
  const auto queued = submit(worker, [](Channel& /*channel*/) { ADD_FAILURE(); });
  const auto next = submit(worker, [](Channel& channel) { channel.close(); });
  wait_until([&] { return running->wait_until_open(1ms); });
  queued->cancel();
  EXPECT_EQ(worker.waiting(), 1);
  running->cancel();
  EXPECT_EQ(wait_for_all(*next), "");
}

TEST(Worker, LongStepsDoNotStarveShortOnes) {
  FairLock device_lock;
  std::atomic<int> long_steps = 0;
  Worker worker(device_lock, {});
  submit(worker, [&](Channel& /*channel*/) {
    std::this_thread::sleep_for(100ms);
    ++long_steps;
  });
  wait_until([&] { return long_steps > 0; });
  wait_for_all(*submit(worker, [left = std::make_shared<int>(100)](Channel& channel) {
    if (--*left == 0) channel.close();
  }));
  EXPECT_LT(long_steps, 20);  // Taking turns would make it 100.
}

TEST(Worker, ShortRequestsKeepTheirOrder) { EXPECT_EQ(order_of_steps(1, {4, 3, 2, 1}), "aaaabbbccd"); }

TEST(Worker, AShorterRequestEndsBeforeAnyOfTheLongOnesAheadOfIt) {
  for (const Index batch : {1, 2, 4}) {
    const std::string log = order_of_steps(batch, {3000, 3000, 3000, 3000, 3000, 3000, 100});
    for (const char name : std::string("abcdef")) EXPECT_LT(log.rfind('g'), log.rfind(name)) << batch << name;
  }
}

TEST(Worker, ManyShortRequestsDoNotStarveALongOne) {
  std::vector<int> lengths(20, 20);
  lengths[0] = 2000;
  const std::string log = order_of_steps(1, lengths);
  EXPECT_LT(log.rfind('t'), log.rfind('a'));
  std::size_t previous = 0;
  for (std::size_t step = log.find('a'); step != std::string::npos; step = log.find('a', step + 1))
    ASSERT_LE(step - std::exchange(previous, step), 4);
}

TEST(Worker, APreemptedRequestCanBeAbandoned) {
  FairLock device_lock;
  Worker worker(device_lock, {.running = 1});
  auto state = std::make_shared<int>();
  const std::weak_ptr<int> remains = state;
  const auto first = submit(worker, [state = std::move(state)](Channel& /*channel*/) {});
  const auto second = submit(worker, [&](Channel& channel) {
    EXPECT_TRUE(first->is_paused());
    first->cancel();
    channel.close();
  });
  wait_for_all(*second);
  wait_until([&] { return remains.expired() && worker.running() + worker.waiting() == 0; });
}

TEST(Worker, AnotherModelRunsDuringALongStep) {
  FairLock device_lock;
  Worker busy(device_lock, {});
  Worker other(device_lock, {});
  const auto endless = submit(busy, never_ends);
  wait_until([&] { return endless->wait_until_open(1ms); });
  EXPECT_THAT([&] { wait_for_all(*submit(other, [](Channel& /*channel*/) { fail("it ran"); })); },
              fails_with("it ran"));
  endless->cancel();
}

}  // namespace
}  // namespace gloam::server
