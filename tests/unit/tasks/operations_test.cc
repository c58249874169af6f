// Every operation against its plain twin, on every back end that supports it.
#include <map>
#include <set>

#include "core/plain_graph.h"
#include "core/support.h"
#include "graph/record.h"
#include "onnx/builder.h"
#include "runtime/device.h"

namespace gloam {
namespace {

const std::vector<std::string> kDevices = {"cpu", "onnx:cpu"};

constexpr Index kWidth = 24;
constexpr Index kChosenRows = 5;
// The tokens fill more than a page of the KV cache. Each id from 1 to 8 occurs 17 times among them.
const std::map<std::string, Index> kRows = {{"tokens", 136}, {"audio", 17}, {"states", 37}};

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
  explicit Inputs(const Graph& graph) {
    for (Index i = 0; i < kRows.at("tokens"); ++i) tokens.push_back(static_cast<TokenId>(1 + i * 5 % 8));
    for (const int value : graph.inputs()) {
      const ValueInfo& info = graph.values()[value];
      const Index rows = graph.is_vector(value) ? 1 : kRows.at(graph.spaces()[info.space].name);
      const bool is_float = info.type == ValueType::kFloat;
      matrices.push_back(is_float ? random_matrix(rows, info.channels, value)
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
      EXPECT_NE(GetParam(), "cpu");
      continue;
    }
    Inputs inputs(graph);
    const Matrix expected = plain::evaluate(graph, inputs.matrices, kChosenRows);
    const auto program =
        backend.compile({.facts = {graph.name()}, .graph = &graph, .source = {cache_folder.path(), name}}, watcher);
    const auto cache = program->new_cache();
    inputs.sequence.cache = cache.get();
    inputs.sequence.chosen_rows = expected.rows;
    const Matrix result = run_once(*program, inputs.sequence, watcher);
    ASSERT_EQ(std::pair(result.rows, result.channels), std::pair(expected.rows, expected.channels));
    float worst = 0;
    for (std::size_t i = 0; i < expected.values.size(); ++i) {
      const float error = std::abs(result.values[i] - expected.values[i]) / (1 + std::abs(expected.values[i]));
      if (!(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
    }
    EXPECT_LT(worst, 2e-5);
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
