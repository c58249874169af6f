// Each stage is timed by the host's clock, from inputs in the host's memory to a result there.
#include <algorithm>
#include <chrono>
#include <numeric>

#include "backends/cuda/buffer.h"
#include "cuda/check.h"
#include "cuda/invented.h"
#include "generate/scheduler.h"
#include "models/model.h"
#include "models/tts/flow.h"
#include "models/tts/hift.h"

namespace gloam::cuda {
namespace {

constexpr std::string_view kGlmAsr = R"({"model_type": "glmasr",
    "audio_config": {"hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32,
                     "num_attention_heads": 20, "num_mel_bins": 128},
    "text_config": {"vocab_size": 59264, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 28,
                    "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 8192}})";
constexpr Index kPromptTokens = 400;  // About those of a 30 s window.
constexpr Index kDecodedTokens = 128;
constexpr Index kSpokenFrames = 500;  // 10 s,
constexpr Index kVoiceFrames = 250;   // after a voice of 5.

// The first two runs warm up, and record.
double median_seconds(const std::function<void()>& work, const std::function<void()>& prepare = [] {}) {
  constexpr int kWarmUps = 2;
  std::vector<double> seconds(kWarmUps + 5);
  for (double& taken : seconds) {
    prepare();
    const auto start = std::chrono::steady_clock::now();
    work();
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin() + kWarmUps, seconds.end());
  return seconds[(kWarmUps + seconds.size()) / 2];
}

void report(Bench& bench, std::string_view stage, double seconds, Index bytes = 0) {
  fmt::print(R"({{"gpu": "{}", "stage": "{}", "seconds": {:.6g}, "bytes": {}}})"
             "\n",
             bench.device.name(), stage, seconds, bytes);
}

// A copy within the device. Its bytes are those read and those written.
void bandwidth(Bench& bench) {
  const Index bytes = std::min(Index{2} << 30, bench.device.free_memory() / 4);
  const Buffer from(bench.device, bytes);
  const Buffer to(bench.device, bytes);
  const double seconds = median_seconds([&] {
    bench.device.copy(to.data(), from.data(), bytes);
    bench.device.wait();
  });
  report(bench, "bandwidth", seconds, 2 * bytes);
}

void time_graph(Bench& bench, std::string_view stage, const Graph& graph, Precision precision, Index rows,
                Index sequences) {
  const auto program = bench.on_gpu(graph, precision);
  const Tokens all_visible(rows, static_cast<TokenId>(rows));
  std::vector<Matrix> inputs;
  Sequence sequence;
  for (const int value : graph.inputs()) {
    const ValueInfo& info = graph.values()[value];
    inputs.push_back(
        random_matrix(graph.is_vector(value) ? 1 : graph.rows_in(info.space, rows), info.channels, 1, 0.5F));
    sequence.inputs.at(inputs.size() - 1) = info.type == ValueType::kInteger ? Feed(all_visible) : Feed(inputs.back());
  }
  const double seconds = median_seconds([&] {
    program->run(std::vector(sequences, sequence), bench.watcher);
    program->output(0);
  });
  report(bench, stage, seconds);
}

// Through the generation loop, with greedy choices. A decode's seconds and bytes are those of one step.
void time_decoder(Bench& bench, Precision precision) {
  const Model model = describe_model(invented_model(kGlmAsr));
  const Graph lookup = model.embedding.value_or(Graph(""));
  const auto embedding = bench.on_cpu(lookup);
  const auto program = bench.on_gpu(model.decoder, precision);
  Decoder decoder(embedding.get(), *program, model.facts.tokens, model.facts.context);
  Request request{.prompt = Tokens(kPromptTokens)};
  std::iota(request.prompt.begin(), request.prompt.end(), 0);
  std::unique_ptr<Scheduler> scheduler;
  const auto submit = [&](Index sequences) {
    scheduler = std::make_unique<Scheduler>(decoder, BatchLimits{.prompt_rows = sequences * kPromptTokens});
    for (Index sequence = 0; sequence < sequences; ++sequence) scheduler->submit(request);
  };
  const auto step = [&] { scheduler->step(bench.watcher); };
  report(bench, fmt::format("prefill-{}", name_of(precision)), median_seconds(step, [&] { submit(1); }));
  for (const Index sequences : {1, 8}) {
    if (sequences > 1 && getenv("K_ONE")) break;  // KNOB
    const auto decode = [&] {
      for (Index token = 0; token < kDecodedTokens; ++token) step();
    };
    const double seconds = median_seconds(decode, [&] {
      submit(sequences);
      step();
    });
    report(bench, fmt::format("{}-{}", sequences == 1 ? "decode" : "batch", name_of(precision)),
           seconds / kDecodedTokens, matrix_bytes(model.decoder, precision, bench.device));
  }
}

void run_stage(Bench& bench, const std::string& stage) {
  Graph graph(stage);
  if (stage == "bandwidth") return bandwidth(bench);
  if (stage == "encoder") {
    graph = describe_model(invented_model(kGlmAsr)).encoder.value_or(graph);
    return time_graph(bench, stage, graph, Precision::kBf16, 3000, 1);
  }
  if (stage == "flow-step") {
    record_flow_velocity(invented_flow(768, 18), graph);
    return time_graph(bench, stage, graph, Precision::kBf16, kVoiceFrames + kSpokenFrames, 2);
  }
  if (stage == "vocoder") {
    record_hift_filter(invented_vocoder(512), graph);
    return time_graph(bench, stage, graph, Precision::kF32, kSpokenFrames, 1);
  }
  for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    if (stage == fmt::format("decode-{}", name_of(precision))) return time_decoder(bench, precision);
  }
  fail("there is no stage {:?}; `cuda_check bench` runs them all", stage);
}

}  // namespace

void run_benchmarks(Bench& bench, std::span<const std::string> stages) {
  const std::vector<std::string> all = {"bandwidth",   "encoder",   "decode-int4", "decode-int8",
                                        "decode-bf16", "flow-step", "vocoder"};
  for (const std::string& stage : stages.empty() ? all : stages) run_stage(bench, stage);
}

}  // namespace gloam::cuda
