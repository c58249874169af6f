// Every operation against its plain twin, on every back end that supports it.
#include <list>
#include <map>
#include <set>

#include "base/system.h"
#include "core/plain_graph.h"
#include "core/support.h"
#include "graph/record.h"
#include "onnx/builder.h"
#include "runtime/device.h"

namespace gloam {
namespace {

// tests/e2e/test_vulkan_kernels.py and `bench/run gpu` name a GPU in their place.
const std::optional<std::string> kGpu = environment("GLOAM_TEST_GPU");
const std::vector<std::string> kDevices = kGpu ? std::vector{*kGpu} : std::vector<std::string>{"cpu", "onnx:cpu"};

constexpr Index kWidth = 24;
constexpr Index kChosenRows = 5;
// A sequence is so many eights of tokens, among which each id from 1 to 8 occurs equally often. Seventeen of them fill
// more than a page of the KV cache, and one is few enough for the kernels that decoding uses.
const std::vector<std::vector<Index>> kBatches = {{17}, {1}, {2, 17, 1}};

Value x(Graph& graph, Index channels = kWidth, const char* space = "tokens") {
  return graph.input(fmt::format("x{}", graph.inputs().size()), space, channels);
}
Value ids(Graph& graph) { return graph.input_ids("ids", "tokens"); }
Value vector(Graph& graph) { return graph.input_vector(fmt::format("v{}", graph.inputs().size()), kWidth); }
Weight row(const char* name, Index columns = kWidth) { return random_weight(name, 1, columns); }
Value project(Value from, const char* name, Index outputs) {
  return linear(from, random_weight(name, outputs, from.channels()));
}

Value attend(Value from, Value to, CacheMode cache, Value visible = {}) {
  return attention(project(from, "q", 32), project(to, "k", 16), project(to, "v", 16), 8, cache, visible);
}

Value rotated(Value from, Pairing pairing) {
  return rope(from, rotary_angles(from, {1, 0.1F, 0.01F, 0.001F}, /*magnitude=*/1.25F), 12, pairing);
}

Value attend_latents(Value from, Value selection) {
  return latent_attention(project(from, "q", 48), project(from, "rq", 24), project(from, "latents", 16),
                          project(from, "rk", 8), selection, 0.2F);
}

std::shared_ptr<const ExpertSet> stored_experts(Index count, Index inner) {
  static const TemporaryFolder kFolder;
  const Index bytes = inner * kWidth * 4;
  const std::vector<float> values = random_values(3 * count * inner * kWidth, 1, 0.2F);
  const fs::path path = kFolder.path() / std::to_string(kFolder.entries());
  write_file(path, bytes_of(std::span(values)));
  const auto file = std::make_shared<const StoredFile>(path);
  auto experts = std::make_shared<ExpertSet>(count);
  for (Index i = 0; i < 3 * count; ++i) {
    const auto [rows, columns] = i % 3 == 2 ? std::pair(kWidth, inner) : std::pair(inner, kWidth);
    experts->at(i / 3).at(i % 3) = {"expert", {Element::kF32, columns}, rows, {file, i * bytes, bytes}};
  }
  return experts;
}

using Recording = std::function<Value(Graph&)>;

std::map<std::string, Recording> all_cases() {
  using enum CacheMode;
  std::map<std::string, Recording> cases = {
      {"embed", [](Graph& g) { return embed(ids(g), random_weight("table", 9, kWidth)); }},
      {"splice",
       [](Graph& g) {
         const Value tokens = ids(g);
         return splice(embed(tokens, random_weight("table", 9, kWidth)), tokens, 3, x(g, kWidth, "audio"));
       }},
      {"add_positions", [](Graph& g) { return add_positions(x(g), random_weight("table", 200, kWidth)); }},
      {"linear", [](Graph& g) { return linear(x(g), random_weight("w", 50, kWidth), row("b", 50)); }},
      {"linear_by_heads", [](Graph& g) { return linear(x(g), {.weight = random_weight("w", 96, 8), .heads = 3}); }},
      {"conv_strided", [](Graph& g) { return conv(x(g), {{random_weight("w", 10, 3 * kWidth), row("b", 10)}, 3, 2}); }},
      {"conv_dilated", [](Graph& g) { return conv(x(g), {{random_weight("w", 10, 5 * kWidth)}, 5, 1, 3}); }},
      {"conv_grouped",
       [](Graph& g) { return conv(x(g), {{.weight = random_weight("w", 64, 3 * 12), .heads = 2}, 3}); }},
      {"conv_depthwise",
       [](Graph& g) {
         return conv(x(g), {{.weight = random_weight("w", kWidth, 7), .bias = row("b"), .heads = kWidth}, 7});
       }},
      {"layer_norm", [](Graph& g) { return layer_norm(x(g), row("g"), row("b"), 0.01F); }},
      {"rms_norm_of_heads", [](Graph& g) { return rms_norm(x(g), row("g", 12), 0.01F); }},
      {"rms_norm", [](Graph& g) { return rms_norm(x(g), row("g"), 0.01F); }},
      {"modulated_norm",
       [](Graph& g) {
         const std::array inputs = {x(g), vector(g), vector(g)};
         return modulated_norm(inputs[0], inputs[1], inputs[2], 0.01F);
       }},
      {"response_norm", [](Graph& g) { return response_norm(x(g), {row("g"), row("b"), 0.01F}); }},
      {"rope_halves", [](Graph& g) { return rotated(x(g), Pairing::kHalves); }},
      {"rope_adjacent", [](Graph& g) { return rotated(x(g), Pairing::kAdjacent); }},
      {"attention",
       [](Graph& g) {
         const Value from = x(g);
         return attend(from, from, kNone);
       }},
      {"attention_masked",
       [](Graph& g) {
         const Value from = x(g);
         return attend(from, from, kNone, ids(g));
       }},
      {"attention_causal",
       [](Graph& g) {
         const Value from = x(g);
         return attend(from, from, kCausal);
       }},
      {"attention_cross",
       [](Graph& g) {
         const Value from = x(g);
         const Value states = x(g, kWidth, "states");
         return attend(attend(from, from, kCausal), states, kWriteOnce);
       }},
      {"latent_attention", [](Graph& g) { return attend_latents(x(g), {}); }},
      {"sparse_attention",
       [](Graph& g) {
         const Value from = x(g);
         return attend_latents(
             from, select_keys(project(from, "iq", 128), project(from, "iw", 16), project(from, "ik", 8), {20, false}));
       }},
      {"softmax_router", [](Graph& g) { return route(x(g), {{}, 3, /*normalizes=*/false, 1}); }},
      {"router", [](Graph& g) { return route(x(g), {row("b"), 3, /*normalizes=*/false, 1}); }},
      {"experts",
       [](Graph& g) {
         const Value from = x(g);
         const Value routes = route(project(from, "gate", 6), {row("b", 6), 2, /*normalizes=*/true, 2.5F});
         return routed_experts(from, routes, {}, {stored_experts(6, 40), Activation::kSilu});
       }},
      {"concatenate",
       [](Graph& g) {
         const Value first = x(g);
         return concatenate(first, x(g, 5));
       }},
      {"add", [](Graph& g) { return x(g) + x(g); }},
      {"multiply", [](Graph& g) { return x(g) * x(g); }},
      {"multiply_by_vector",
       [](Graph& g) {
         const Value first = x(g);
         return first * vector(g);
       }},
      {"scale", [](Graph& g) { return x(g) * 0.3F; }},
      {"leaky_relu", [](Graph& g) { return leaky_relu(x(g), 0.1F); }},
      {"snake", [](Graph& g) { return snake(x(g), row("alpha")); }},
      {"channels", [](Graph& g) { return channels_of(x(g), 5, 11); }},
      {"fold", [](Graph& g) { return fold(x(g), 4); }},
      {"unfold", [](Graph& g) { return unfold(x(g), 3); }},
      {"reflect", [](Graph& g) { return reflect_start(x(g)); }},
      {"chosen_rows", [](Graph& g) { return chosen_rows(x(g)); }},
  };
  for (int kind = 1; kind <= static_cast<int>(Activation::kTanh); ++kind)
    cases[fmt::format("activation_{}", kind)] = [kind](Graph& g) {
      return activate(x(g), static_cast<Activation>(kind));
    };
  return cases;
}

Graph recorded(const Recording& recording) {
  Graph graph("case");
  graph.output("y", recording(graph));
  return graph;
}

// The same inputs, for the twin and for a back end.
struct Inputs {
  Inputs(const Graph& graph, Index eights) {
    const std::map<std::string, Index> rows_in = {{"tokens", 8 * eights}, {"audio", eights}, {"states", 20 + eights}};
    for (Index i = 0; i < 8 * eights; ++i) tokens.push_back(static_cast<TokenId>(1 + i * 5 % 8));
    for (const int value : graph.inputs()) {
      const ValueInfo& info = graph.values()[value];
      const Index rows = graph.is_vector(value) ? 1 : rows_in.at(graph.spaces()[info.space].name);
      const bool is_float = info.type == ValueType::kFloat;
      matrices.push_back(is_float ? random_matrix(rows, info.channels, value + 10 * eights)
                                  : Matrix(std::vector<float>(tokens.begin(), tokens.end()), 1));
      sequence.inputs.at(matrices.size() - 1) = is_float ? Feed(matrices.back()) : Feed(tokens);
    }
  }

  Tokens tokens;
  std::vector<Matrix> matrices;
  Sequence sequence;
};

class Operations : public testing::TestWithParam<std::string> {};

TEST_P(Operations, EachGivesWhatItsPlainTwinGives) {
  const Device device({.threads = 2, .device = GetParam()}, /*for_package=*/false);
  Backend& backend = device.backend();
  const TemporaryFolder cache_folder;
  Watcher watcher;
  for (const auto& [name, recording] : all_cases()) {
    SCOPED_TRACE(name);
    const Graph graph = recorded(recording);
    if (!std::ranges::all_of(graph.nodes(), [&](const Node& node) { return backend.supports(node.operation); })) {
      EXPECT_EQ(GetParam(), "onnx:cpu");
      continue;
    }
    const auto program =
        backend.compile({.facts = {graph.name()}, .graph = &graph, .source = {cache_folder.path(), name}}, watcher);
    for (const std::vector<Index>& lengths : kBatches) {
      std::list<Inputs> inputs;
      std::vector<Matrix> expected;
      std::vector<std::unique_ptr<KvCache>> caches;
      std::vector<Sequence> batch;
      for (const Index eights : lengths) {
        expected.push_back(plain::evaluate(graph, inputs.emplace_back(graph, eights).matrices, kChosenRows));
        batch.push_back(
            {inputs.back().sequence.inputs, caches.emplace_back(program->new_cache()).get(), expected.back().rows});
      }
      program->run(batch, watcher);
      for (Index index = 0; index < std::ssize(batch); ++index)
        EXPECT_LT(worst_error(program->output(index), expected[index]), 2e-5) << lengths[index] << " eights";
    }
  }
}

TEST_P(Operations, ACacheMayBeFilledInPartsTrimmedAndForked) {
  const Device device({.threads = 2, .device = GetParam()}, /*for_package=*/false);
  if (!device.backend().rewinds_caches()) return;
  Watcher watcher;
  for (const char* name : {"attention_causal", "latent_attention", "sparse_attention"}) {
    SCOPED_TRACE(name);
    const Graph graph = recorded(all_cases().at(name));
    const Matrix input = random_matrix(300, kWidth, 1);
    const Matrix other = random_matrix(300, kWidth, 2);
    const Matrix expected = plain::evaluate(graph, {input}, 0);
    const auto program = device.backend().compile({.facts = {graph.name()}, .graph = &graph}, watcher);
    const auto extend = [&](KvCache& cache, const Matrix& rows, Index end) {
      const Sequence sequence{{Feed(rows).slice(cache.length(), end - cache.length())}, &cache};
      program->run({&sequence, 1}, watcher);
    };
    const auto expect_right_up_to = [&](KvCache& cache, Index end) {
      const Matrix part({expected.row(cache.length()), expected.row(end)}, expected.channels);
      extend(cache, input, end);
      EXPECT_LT(worst_error(program->output(0), part), 2e-5) << end;
    };
    auto cache = program->new_cache();
    for (const Index end : {1, 127, 128, 129, 260, 261}) {
      const auto fork = cache->fork(cache->length());
      extend(*cache, other, end + 20);
      extend(*fork->fork(fork->length()), other, end);
      cache->trim(fork->length());
      expect_right_up_to(*fork, end);
      expect_right_up_to(*cache, end);
    }
    const auto restored = program->new_cache();
    for (const Index block : {0, 1}) restored->load_block(cache->save_block(block), cache->block_rows());
    cache.reset();
    expect_right_up_to(*restored, 300);
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Operations, testing::ValuesIn(kDevices));

TEST(OperationCases, NoOperationIsLeftOut) {
  std::set<std::size_t> seen;
  for (const auto& [name, recording] : all_cases()) {
    const Graph graph = recorded(recording);
    for (const Node& node : graph.nodes()) seen.insert(node.operation.index());
  }
  EXPECT_EQ(seen.size(), std::variant_size_v<Operation>);
}

TEST(Network, TakesAndGivesTensorsByName) {
  using onnx::Type;
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "model.onnx";
  onnx::Builder builder(path, "network");
  const onnx::Name samples = builder.input({"samples", Type::kF32, {2, "length"}});
  const onnx::Name rate = builder.input({"rate", Type::kI32, {1}});
  builder.output({"scaled", Type::kF32, {2, "length"}}, builder.op("Mul", {samples, builder.cast(rate, Type::kF32)}));
  builder.output({"length", Type::kI64, {1}}, builder.extent(samples, 1));
  builder.finish();

  Watcher watcher;
  const auto network = Device({}, /*for_package=*/false).open_network(path);
  EXPECT_THAT(network->input_names(), testing::ElementsAre("samples", "rate"));
  NamedTensors inputs = {{"samples", {{2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6}}}};
  EXPECT_THAT([&] { network->run(inputs, watcher); }, fails_with("rate"));
  inputs["rate"] = {{1}, std::vector<Index>{10}};
  const NamedTensors outputs = network->run(inputs, watcher);
  EXPECT_THAT(outputs.at("scaled").shape, testing::ElementsAre(2, 3));
  EXPECT_THAT(std::get<0>(outputs.at("scaled").values), testing::ElementsAre(10, 20, 30, 40, 50, 60));
  EXPECT_THAT(std::get<1>(outputs.at("length").values), testing::ElementsAre(3));
}

}  // namespace
}  // namespace gloam

// ONNX Runtime's library loses a few bytes once, when it first asks what the processor has.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): LeakSanitizer looks for this name.
extern "C" const char* __lsan_default_suppressions() { return "leak:cpuinfo_x86_linux_init"; }
