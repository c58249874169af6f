// The C API's promises. test_library.py runs this with tiny models, and test_python.py checks the results themselves.
#include <gloam/gloam.h>
#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <future>

namespace {

using testing::HasSubstr;
using Model = std::unique_ptr<gloam_model, decltype(&gloam_free)>;

Model load(const char* variable, int64_t memory = 0, const char* format = "glm-5.2") {
  const gloam_load_options options{.size = sizeof options, .memory = memory, .chat_format = format};
  gloam_model* model = nullptr;
  EXPECT_EQ(gloam_load(std::getenv(variable), &options, nullptr, &model), GLOAM_OK) << gloam_last_error();
  return {model, gloam_free};
}

void expect_wrong_call(gloam_status status, const char* words) {
  EXPECT_EQ(status, GLOAM_WRONG_CALL);
  EXPECT_THAT(gloam_last_error(), HasSubstr(words));
}

// One greedy answer.
struct Asking {
  gloam_status ask(gloam_model* model) {
    text.clear();
    const gloam_callbacks callbacks{
        .size = sizeof callbacks,
        .context = this,
        .should_stop = [](void* self) -> int { return static_cast<Asking*>(self)->stop; },
        .on_text =
            [](void* self, const char* part, size_t length) {
              static_cast<Asking*>(self)->text.append(part, length);
              static_cast<Asking*>(self)->after_text();
            },
    };
    return gloam_chat(model, &message, 1, &options, &callbacks);
  }

  double zero = 0;
  gloam_message message{sizeof message, "user", "Hello"};
  gloam_chat_options options{
      .size = sizeof options, .max_tokens = 12, .temperature = &zero, .reasoning_effort = "none"};
  std::function<void()> after_text = [] {};
  std::atomic<bool> stop = false;
  std::string text;
};

std::string answer_of(gloam_model* model) {
  Asking asking;
  EXPECT_EQ(asking.ask(model), GLOAM_OK) << gloam_last_error();
  return asking.text;
}

class CApi : public testing::Test {
 protected:
  Model model = load("CHAT_MODEL");
  std::string answer = answer_of(model.get());
  Asking asking;
};

TEST_F(CApi, NullsAreWrongCalls) {
  gloam_model* loaded = model.get();
  expect_wrong_call(gloam_load(nullptr, nullptr, nullptr, &loaded), "name is null");
  EXPECT_EQ(loaded, nullptr);
  expect_wrong_call(gloam_load("any", nullptr, nullptr, nullptr), "is null");
  expect_wrong_call(asking.ask(nullptr), "the model is null");
  expect_wrong_call(gloam_chat(model.get(), nullptr, 1, nullptr, nullptr), "a message is null");
  expect_wrong_call(gloam_chat(model.get(), nullptr, 0, nullptr, nullptr), "no messages");
  asking.options.stop_count = 1;
  expect_wrong_call(asking.ask(model.get()), "a stop string is null");

  const Model recogniser = load("ASR_MODEL");
  expect_wrong_call(gloam_transcribe_file(recogniser.get(), nullptr, nullptr, nullptr), "the path is null");
  expect_wrong_call(gloam_transcribe_samples(recogniser.get(), nullptr, 1, 1, 16000, nullptr, nullptr), "is null");
  EXPECT_EQ(gloam_transcribe_samples(recogniser.get(), nullptr, 0, 1, 16000, nullptr, nullptr), GLOAM_OK);
  gloam_free(nullptr);
}

TEST_F(CApi, ValuesAreChecked) {
  asking.zero = std::nan("");
  expect_wrong_call(asking.ask(model.get()), "temperature is nan");
  expect_wrong_call(gloam_speak(model.get(), "Hi", nullptr, nullptr), "cannot speak; it can chat");
  const float sample = 0;
  const Model recogniser = load("ASR_MODEL");
  expect_wrong_call(gloam_transcribe_samples(recogniser.get(), &sample, 1, 0, 16000, nullptr, nullptr), "channels");
  expect_wrong_call(gloam_transcribe_samples(recogniser.get(), &sample, 1, 1, 16, nullptr, nullptr), "rate is 16");
}

TEST_F(CApi, OptionsMayBeGivenByName) {
  std::array<gloam_option, 2> named = {{{"max_tokens", "12"}, {"temperature", "0"}}};
  asking.options = {.size = sizeof asking.options,
                    .max_tokens = 1,
                    .reasoning_effort = "none",
                    .named = named.data(),
                    .named_count = named.size()};
  EXPECT_EQ(asking.ask(model.get()), GLOAM_OK);
  EXPECT_EQ(asking.text, answer);
  named[1] = {"temperature", "warm"};
  expect_wrong_call(asking.ask(model.get()), "temperature should be a number");
  named[1] = {"temprature", "0"};
  expect_wrong_call(asking.ask(model.get()), "there are: max_tokens, temperature");
  named[1] = {"temperature", nullptr};
  expect_wrong_call(asking.ask(model.get()), "value is null");
}

TEST_F(CApi, AnErrorBelongsToItsThreadAndLastsUntilItsNextCall) {
  gloam_model* loaded = nullptr;
  EXPECT_EQ(gloam_load("/no/such/model", nullptr, nullptr, &loaded), GLOAM_FAILED);
  EXPECT_EQ(std::async(std::launch::async, [] { return std::string(gloam_last_error()); }).get(), "");
  gloam_free(model.release());
  EXPECT_THAT(gloam_last_error(), HasSubstr("/no/such/model"));
  load("CHAT_MODEL");
  EXPECT_STREQ(gloam_last_error(), "");
}

TEST_F(CApi, StructsMayBeShorterOrLonger) {
  asking.options.size = offsetof(gloam_chat_options, stops);
  asking.options.stop_count = 99;  // Beyond its size, and so not read.
  EXPECT_EQ(asking.ask(model.get()), GLOAM_OK);
  EXPECT_EQ(asking.text, answer);
  asking.options.size = 0;
  expect_wrong_call(asking.ask(model.get()), "sizeof");

  struct Later {
    gloam_message known;
    int64_t added;
  } later[] = {{{sizeof(Later), "system", "Be brief"}, 0}, {{sizeof(Later), "user", "Hello"}, 0}};
  const gloam_chat_options brief{sizeof brief, 1};
  EXPECT_EQ(gloam_chat(model.get(), &later[0].known, 2, &brief, nullptr), GLOAM_OK);
  later[1].added = 1;
  expect_wrong_call(gloam_chat(model.get(), &later[0].known, 2, &brief, nullptr), "update the library");
}

TEST_F(CApi, AModelOutlivesACancelledCallAndAThrowingCallback) {
  asking.after_text = [&] { asking.stop = true; };
  EXPECT_EQ(asking.ask(model.get()), GLOAM_CANCELLED);
  EXPECT_LT(asking.text.size(), answer.size());
  EXPECT_EQ(answer_of(model.get()), answer);

  asking.stop = false;
  asking.after_text = [] { throw std::logic_error("mine"); };
  EXPECT_EQ(asking.ask(model.get()), GLOAM_FAILED);
  EXPECT_STREQ(gloam_last_error(), "mine");
  EXPECT_EQ(answer_of(model.get()), answer);
}

TEST_F(CApi, ACallbackMayUseAnotherModelButNotItsOwn) {
  const Model other = load("CHAT_MODEL");
  asking.after_text = [&] {
    EXPECT_EQ(answer_of(other.get()), answer);
    expect_wrong_call(Asking().ask(model.get()), "may not use the model that calls it");
  };
  EXPECT_EQ(asking.ask(model.get()), GLOAM_OK);
  EXPECT_EQ(asking.text, answer);
}

TEST_F(CApi, ACallThatWaitsForItsModelCanBeCancelled) {
  Asking waiting;
  waiting.stop = true;
  asking.after_text = [&] {
    EXPECT_EQ(std::async(std::launch::async, [&] { return waiting.ask(model.get()); }).get(), GLOAM_CANCELLED);
  };
  EXPECT_EQ(asking.ask(model.get()), GLOAM_OK);
}

TEST_F(CApi, CancellingAThreadWaitsForTheEndOfItsCall) {
  asking.after_text = [] {
    pthread_cancel(pthread_self());
    pthread_testcancel();
  };
  std::thread([&] { asking.ask(model.get()); }).join();
  EXPECT_EQ(asking.text, answer);
}

TEST_F(CApi, ThreadsShareModelsWhileOthersComeAndGo) {
  std::vector<std::future<std::string>> answers;
  for (int thread = 0; thread < 4; ++thread) {
    answers.push_back(std::async(std::launch::async, [&] { return answer_of(model.get()); }));
    answers.push_back(std::async(std::launch::async, [] { return answer_of(load("CHAT_MODEL").get()); }));
  }
  for (std::future<std::string>& each : answers) EXPECT_EQ(each.get(), answer);
}

TEST(CApiMemory, ABoundEndsWithItsModel) {
  EXPECT_NE(load("CHAT_MODEL", 130'000'000), nullptr);
  EXPECT_NE(load("LARGER_MODEL", 0, nullptr), nullptr);
}

}  // namespace
