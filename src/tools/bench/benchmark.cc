#include "tools/bench/benchmark.h"

#include <algorithm>
#include <chrono>
#include <random>

namespace gloam {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index kProfiledTokens = 8;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

class Benchmark {
 public:
  Benchmark(const ModelFacts& facts, Engine& engine, const BenchOptions& options, Watcher& watcher)
      : facts_(facts), engine_(engine), options_(options), watcher_(watcher), cache_(engine.decoder().new_cache()) {}

  // Each stage starts with a run that is not timed, which faults its weights in.
  StageSpeed encoder() {
    hear();
    return median("encoder", 0, [] {}, [&] { hear(); });
  }

  StageSpeed prefill() {
    const Index count = std::min(options_.prefill_tokens, facts_.context);
    extend(1, 1);
    return median(
        "prefill", count, [&] { restart(0); }, [&] { extend(count, engine_.model().plan().prompt_rows(count)); });
  }

  StageSpeed decode() {
    const Index context = std::min(options_.context, facts_.context - 1);
    const Index count = std::min(options_.decode_tokens, facts_.context - context);
    const Index block = engine_.model().plan().prompt_rows(context + count);
    restart(0);
    Backend& backend = engine_.model().device().backend();
    if (context > 1 && backend.invent_history(engine_.decoder().program(), *cache_, context - 1))
      tokens_.resize(context - 1);
    extend(context - cache_->length(), block);
    return median("decode", count, [&] { restart(context); }, [&] { extend(count, 1); });
  }

  // Follows decode(), and times the last few of its tokens again.
  std::optional<Scaling> scaling() {
    const Index count = std::min({kProfiledTokens, options_.decode_tokens, cache_->length()});
    restart(cache_->length() - count);
    ThreadPool& pool = engine_.model().pool();
    JobProfile profile;
    const std::unique_ptr<ThreadPool, void (*)(ThreadPool*)> profiling(
        &pool, [](ThreadPool* its) { its->profile_into(nullptr); });
    pool.profile_into(&profile);
    const auto start = Clock::now();
    extend(count, 1);
    const auto tokens = static_cast<double>(count);
    const double serial = (seconds_since(start) - profile.seconds) / tokens;
    if (profile.jobs.empty()) return std::nullopt;
    Scaling scaling{static_cast<double>(profile.jobs.size()) / tokens, serial, serial};
    for (const JobProfile::Job& job : profile.jobs) {
      scaling.critical_path_seconds += job.longest_task / tokens;
      scaling.projected_seconds += std::max(job.longest_task, job.all_tasks / kProjectedCores) / tokens;
    }
    return scaling;
  }

  // Follows decode(), and counts the last few of its tokens again.
  GpuToken gpu_token() {
    const Index count = std::min({kProfiledTokens, options_.decode_tokens, cache_->length()});
    restart(cache_->length() - count);
    const LoadedModel& model = engine_.model();
    const Backend& backend = model.device().backend();
    const GpuWork before = backend.gpu_work();
    extend(count, 1);
    const auto mean = [&, after = backend.gpu_work()](Index GpuWork::* figure) {
      return static_cast<double>(after.*figure - before.*figure) / static_cast<double>(count);
    };
    const GraphRun decoder{model.model().graph(kDecoderGraph),
                           model.options().chosen_precision(),
                           {1, audio_.rows},
                           model.options().precision.has_value()};
    const MemoryNeed need = backend.gpu_need({&decoder, 1});
    return {mean(&GpuWork::dispatches),
            mean(&GpuWork::submissions),
            mean(&GpuWork::allocations),
            mean(&GpuWork::bytes_read),
            mean(&GpuWork::host_transfers),
            mean(&GpuWork::host_bytes),
            need.weights + (model.plan().experts_on_gpu() ? need.resident_experts : 0) + need.cache_per_sequence +
                cache_->length() * need.cache_per_position};
  }

 private:
  void hear() {
    std::vector<float> noise(kWindowSamples);
    for (float& sample : noise) sample = static_cast<float>(random_() % 2001) / 1e4F - 0.1F;
    audio_ = engine_.hear(noise, watcher_);
    Feed(audio_).on_host();  // A GPU works only when a result is asked for.
  }

  void restart(Index length) {
    cache_->trim(length);
    tokens_.resize(cache_->length());
    extend(length - cache_->length(), length);
  }

  void extend(Index count, Index rows_at_once) {
    if (facts_.audio && facts_.audio->cross_attends() && audio_.rows == 0) hear();
    for (Index left = count; left > 0; left -= rows_at_once) {
      for (Index row = 0; row < std::min(left, rows_at_once); ++row) {
        const auto token = static_cast<TokenId>(random_() % facts_.vocabulary);
        tokens_.push_back(token == facts_.tokens.audio_placeholder ? 0 : token);
      }
      const Decoder::Chunk chunk{tokens_, &audio_, cache_.get(), 1};
      engine_.decoder().run({&chunk, 1}, watcher_);
      engine_.decoder().logits(0, 0);
    }
  }

  template <class Prepare, class Work>
  StageSpeed median(std::string_view stage, Index tokens, const Prepare& prepare, const Work& work) {
    std::vector<StageSpeed> runs;
    for (int repeat = 0; repeat < options_.repeats; ++repeat) {
      watcher_.progress(stage, repeat, options_.repeats);
      prepare();
      const ExpertTraffic before = engine_.traffic();
      const auto start = Clock::now();
      work();
      runs.push_back({tokens, seconds_since(start), engine_.traffic() - before});
    }
    watcher_.progress(stage, 1, 1);
    std::ranges::sort(runs, {}, &StageSpeed::seconds);
    return runs[runs.size() / 2];
  }

  const ModelFacts& facts_;
  Engine& engine_;
  const BenchOptions& options_;
  Watcher& watcher_;
  std::unique_ptr<KvCache> cache_;
  Tokens tokens_;
  Tensor audio_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): the work is meant to be fixed.
};

}  // namespace

Speeds measure_speeds(const OpenModel& model, const RuntimeOptions& options, const BenchOptions& bench,
                      Watcher& watcher) {
  const auto loading = Clock::now();
  Engine engine(model, options, watcher);
  Speeds speeds{engine.model().pool().size(), instruction_set(), seconds_since(loading)};
  Benchmark benchmark(model.facts(), engine, bench, watcher);
  const auto wanted = [&](const char* stage) { return std::ranges::count(bench.stages, stage) > 0; };
  if (wanted("encoder") && model.facts().audio) speeds.encoder = benchmark.encoder();
  if (wanted("prefill")) speeds.prefill = benchmark.prefill();
  if (wanted("decode")) speeds.decode = benchmark.decode();
  const bool has_gpu = engine.model().plan().gpu_budget().has_value();
  if (wanted("decode") && has_gpu) speeds.gpu = benchmark.gpu_token();
  if (wanted("decode") && !has_gpu) speeds.scaling = benchmark.scaling();
  return speeds;
}

}  // namespace gloam
