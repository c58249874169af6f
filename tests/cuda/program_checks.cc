// Whole models against the cpu back end, and what a program promises besides its results.
#include "cuda/check.h"
#include "cuda/invented.h"
#include "generate/scheduler.h"
#include "graph/record.h"
#include "models/model.h"
#include "models/tts/flow.h"
#include "models/tts/hift.h"

namespace gloam::cuda {
namespace {

constexpr std::string_view kLlama = R"({"model_type": "llama", "vocab_size": 403, "hidden_size": 128,
    "intermediate_size": 160, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1})";
constexpr std::string_view kWhisper = R"({"model_type": "whisper", "vocab_size": 403, "num_mel_bins": 16, "d_model": 64,
    "encoder_layers": 2, "encoder_attention_heads": 1, "encoder_ffn_dim": 100,
    "decoder_layers": 2, "decoder_attention_heads": 1, "decoder_ffn_dim": 100})";

void whole_models(Bench& bench) {
  const Model llama = describe_model(invented_model(kLlama));
  const Model whisper = describe_model(invented_model(kWhisper));
  Graph velocity("velocity");
  record_flow_velocity(invented_flow(128, 2), velocity);
  const Runs decoding = {{20, 2}, {1, 1}, {1, 1}, {1, 1}};
  for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
    compare(bench, llama.decoder, {.runs = decoding, .precision = precision, .ids = 403});
    compare(bench, whisper.decoder, {.runs = decoding, .precision = precision, .second_rows = 70, .ids = 403});
    compare(bench, whisper.encoder.value_or(Graph("")), {{{60}}, precision});
    compare(bench, velocity, {.runs = {{18, 18}, {18, 18}, {18, 18}}, .precision = precision, .ids = 30});
  }
  Graph filter("filter");
  record_hift_filter(invented_vocoder(16), filter);
  compare(bench, filter, {{{2}}});
}

// Counts what passes between the host and a device.
class Spy : public Device {
 public:
  explicit Spy(Device& device) : device_(device) {}

  std::string name() const override { return device_.name(); }
  Index free_memory() const override { return device_.free_memory(); }
  Index longest_staged_row() const override { return device_.longest_staged_row(); }
  void release(std::byte* data, Memory memory) noexcept override { device_.release(data, memory); }
  void wait() override { device_.wait(); }
  std::unique_ptr<Recording> record(const std::function<void()>& work) override { return device_.record(work); }

  std::byte* allocate(Index bytes, Memory memory) override {
    ++allocations;
    return bytes > most_bytes ? nullptr : device_.allocate(bytes, memory);
  }
  void copy(void* to, const void* from, Index bytes) override {
    copied_bytes += bytes;
    device_.copy(to, from, bytes);
  }
  void launch(const Kernel& kernel) override {
    ++launches;
    device_.launch(kernel);
  }

  Index most_bytes = std::numeric_limits<Index>::max();  // That one allocation is given.
  Index allocations = 0;
  Index copied_bytes = 0;
  Index launches = 0;

 private:
  Device& device_;
};

void steady_decoding(Bench& bench) {
  const Model model = describe_model(invented_model(kLlama));
  Spy spy(bench.device);
  const std::array programs = {
      bench.on_cpu(model.decoder),
      compile(model.decoder, {Precision::kF32, spy, bench.pool, bench.experts}, bench.watcher)};
  std::vector<Tokens> answers;
  for (const auto& program : programs) {
    Decoder decoder(nullptr, *program, {}, 100);
    Scheduler scheduler(decoder, {});
    scheduler.submit({.prompt = {1, 2, 3},
                      .max_tokens = 8,
                      .sampling = {.temperature = 1, .top_k = 20},
                      .on_finish = [&](const Generation& generation) { answers.push_back(generation.tokens); }});
    for (int step = 0; step < 7; ++step) scheduler.step(bench.watcher);
    spy.allocations = spy.copied_bytes = spy.launches = 0;
    scheduler.step(bench.watcher);
  }
  expect(answers.size() == 2 && answers[0] == answers[1], "the tokens of the cpu back end");
  expect(spy.launches == 2, "a replay, and then only a summary and a draw");
  expect(spy.allocations == 0, "no new memory");
  expect(spy.copied_bytes < 4 * model.facts.vocabulary, "less traffic than a row of logits");
}

void running_out_of_memory(Bench& bench) {
  Graph graph("wide");
  graph.output("y", conv(graph.input("x", "frames", 8), {{random_weight("w", 8, 8 * 31)}, 31}));
  Spy spy(bench.device);
  spy.most_bytes = 200'000;  // The values of the long input fit, but its windows do not.
  const std::array programs = {compile(graph, {Precision::kF32, spy, bench.pool, bench.experts}, bench.watcher),
                               bench.on_cpu(graph)};
  const auto run = [&](Program& program, Index rows) {
    const Matrix x = random_matrix(rows, 8, 1);
    program.run(std::array{Sequence{{Feed(x)}}}, bench.watcher);
  };
  for (int round = 0; round < 2; ++round) {
    expect_failure([&] { run(*programs[0], 1000); }, "is out of memory");
    spy.launches = 0;
    run(*programs[0], 10);
    expect(spy.launches > 0, "no replay of a recording whose memory is gone");
    run(*programs[0], 10);
    run(*programs[1], 10);
    expect_close(programs[0]->output(0).values, programs[1]->output(0).values, kF32Tolerance, "the short input");
  }
}

class Impatient : public Watcher {
 public:
  void poll() override {
    if (--polls_left_ == 0) throw Cancelled();
  }

 private:
  int polls_left_ = 6;
};

void forks_trims_and_cancelling(Bench& bench) {
  const Model model = describe_model(invented_model(kLlama));
  const std::array programs = {bench.on_gpu(model.decoder, Precision::kF32), bench.on_cpu(model.decoder)};
  for (const auto& program : programs) {
    const auto extend = [&](Cache& cache, const Tokens& ids, Watcher& watcher) {
      program->run(std::array{Sequence{{Feed(ids)}, &cache, 1}}, watcher);
    };
    auto source = program->new_cache();
    extend(*source, {5, 6, 7, 8, 9, 10}, bench.watcher);
    const auto fork = source->fork(5);
    source->trim(1);
    extend(*source, {1, 2, 3}, bench.watcher);
    source.reset();
    fork->trim(4);
    try {
      Impatient impatient;
      extend(*fork, {3, 3}, impatient);
    } catch (const Cancelled&) {
      expect(fork->length() == 4, "a cancelled run to leave its cache as it was");
    }
    extend(*fork, {11}, bench.watcher);
    expect(fork->length() == 5, "a run to be cancelled");
  }
  expect_close(programs[0]->output(0).values, programs[1]->output(0).values, kF32Tolerance, "the logits");
}

void refusals(Bench& bench) {
  const auto refuses = [&](const std::function<Value(Graph&)>& record, std::string_view text) {
    Graph graph("refused");
    graph.output("y", record(graph));
    expect_failure([&] { bench.on_gpu(graph, Precision::kF32); }, text);
  };
  refuses(
      [](Graph& graph) {
        const Value x = graph.input("x", "tokens", 4);
        return splice(x, graph.input_ids("ids", "tokens"), 0, x);
      },
      "does not have the operation Splice");
  refuses(
      [](Graph& graph) {
        const Value x = graph.input("x", "tokens", 2048);
        return attention(x, x, x, 2048, KeyCache::kNone);
      },
      "Attention for heads of 2048 channels");
  refuses([](Graph& graph) { return linear(graph.input("x", "rows", 1 << 20), Weight{"huge", 1 << 20, 1 << 20}); },
          "is out of memory: this work needs 4398.0 GB more");

  const Model whisper = describe_model(invented_model(kWhisper));
  const auto program = bench.on_gpu(whisper.decoder, Precision::kF32);
  const Matrix states(2, 64);
  const auto run = [&](const Tokens& ids, Feed second) {
    program->run(std::array{Sequence{{Feed(ids), second}, program->new_cache().get(), 1}}, bench.watcher);
  };
  expect_failure([&] { run({403}, Feed(states)); }, "outside the model's vocabulary");
  expect_failure([&] { run(Tokens(449), Feed(states)); }, "position 449 is beyond");
  expect_failure([&] { run({1}, Feed()); }, "no rows to attend to");
  run({1}, Feed(states));
}

}  // namespace

Checks program_checks() {
  return {{"whole models", whole_models},
          {"steady decoding", steady_decoding},
          {"forks, trims and cancelling", forks_trims_and_cancelling},
          {"running out of memory", running_out_of_memory},
          {"refusals", refusals}};
}

}  // namespace gloam::cuda
