// What only a GPU's back end has: its formats of weights, its variants of the matmul, and its limits. These exist only
// where GLOAM_TEST_GPU names a device, as it does in tests/e2e/test_vulkan_kernels.py.
#include <random>

#include "base/system.h"
#include "core/plain_graph.h"
#include "core/support.h"
#include "graph/record.h"
#include "runtime/device.h"

namespace gloam {
namespace {

constexpr Index kColumns = 512;
constexpr Index kOutputs = 70;

// Any bytes will do, so each block is drawn until its values are of a usual size.
StoredMatrix random_stored(Element element, Index rows, Index columns) {
  static const TemporaryFolder kFolder;
  const Block block = block_of(element);
  const bool has_scales = block_type_of(element) == nullptr;
  const Encoding encoding{element, columns, has_scales ? 64 : 0};
  std::minstd_rand random(kFolder.entries() + 1);
  std::vector<std::byte> data(rows * encoding.row_bytes());
  std::vector<float> values(block.columns);
  for (Index at = 0; at < std::ssize(data); at += block.bytes) {
    float largest = 0;
    do {
      std::generate_n(&data[at], block.bytes, [&] { return static_cast<std::byte>(random() >> 8); });
      if (has_scales) break;
      decode_floats({element, block.columns}, {&data[at]}, 0, values);
      largest = 0;
      for (const float value : values) largest = std::isnan(value) ? INFINITY : std::max(largest, std::abs(value));
    } while (largest < 0.02F || largest > 0.1F);
  }
  const std::vector<float> scales =
      random_values(rows * encoding.scales_per_row(), 1, element == Element::kInt4 ? 0.008F : 0.0005F);
  const fs::path path = kFolder.path() / std::to_string(kFolder.entries());
  write_file(path, std::string(bytes_of(std::span(data))) + std::string(bytes_of(std::span(scales))));
  const auto file = std::make_shared<const StoredFile>(path);
  return {path.string(), encoding, rows, {file, 0, std::ssize(data)}, {file, std::ssize(data), 4 * std::ssize(scales)}};
}

class Gpu : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Program> compile(const Graph& graph, Precision precision, bool experts_on_gpu = true) {
    return device.backend().compile(
        {.facts = {graph.name()}, .graph = &graph, .precision = precision, .experts_on_gpu = experts_on_gpu}, watcher);
  }

  float error_of(Program& program, const Graph& graph, Index rows) {
    const Matrix x = random_matrix(rows, graph.values()[graph.inputs()[0]].channels, 1);
    const auto cache = program.new_cache();
    const Sequence sequence{{Feed(x)}, cache.get()};
    program.run({&sequence, 1}, watcher);
    return worst_error(program.output(0), plain::evaluate(graph, {x}, 0));
  }

  // What rounding the inputs of tiles may cost: to a byte in 16, and with the weights to F16.
  static float tiled_tolerance() {
    const std::string variant = environment("GLOAM_VULKAN_MATMUL").value_or("integers");
    return variant == "integers" ? 0.03F : variant == "cooperative" ? 0.003F : 2e-5F;
  }

  void TearDown() override { EXPECT_THAT(watcher.warnings, testing::IsEmpty()); }

  Device device{{.threads = 2, .device = GetParam()}, /*for_package=*/false};
  RecordingWatcher watcher;
};

TEST_P(Gpu, MatmulsReadEveryStoredType) {
  std::vector<Element> elements = {Element::kInt4, Element::kInt8};
  for (const BlockType& type : kBlockTypes) elements.push_back(type.element);
  for (const Element element : elements) {
    SCOPED_TRACE(static_cast<int>(element));
    Graph graph("case");
    graph.output("y",
                 linear(graph.input("x", "rows", kColumns), weight_from(random_stored(element, kOutputs, kColumns))));
    const auto program = compile(graph, Precision::kInt8);
    EXPECT_LT(error_of(*program, graph, 1), 2e-5);
    EXPECT_LT(error_of(*program, graph, 70), tiled_tolerance());
  }
}

TEST_P(Gpu, MatmulsOfFloatWeightsLoseOnlyWhatTheirPrecisionDoes) {
  // Five times the noise of rounding weights of that many bits, in sums of about 1.
  const std::map<Precision, float> tolerances = {
      {Precision::kBf16, 0.008F}, {Precision::kInt8, 0.03F}, {Precision::kInt4, 0.45F}};
  for (const auto& [precision, tolerance] : tolerances) {
    for (const bool is_sensitive : {false, true}) {
      Graph graph("case");
      const op::Linear weights{.weight = random_weight("w", kOutputs, 3 * 25), .is_sensitive = is_sensitive};
      graph.output("y", conv(graph.input("x", "rows", 25), {weights, 3}));
      const auto program = compile(graph, precision);
      const float allowed = precision == Precision::kInt4 && is_sensitive ? tolerance / 2 : tolerance;
      EXPECT_LT(error_of(*program, graph, 3), allowed);
      EXPECT_LT(error_of(*program, graph, 70), allowed + tiled_tolerance());
    }
  }
}

TEST_P(Gpu, MatmulsOfQuantizedExpertsAgreeOnTheGpuAndOnTheHost) {
  auto experts = std::make_shared<ExpertSet>();
  for (int index = 0; index < 5; ++index) {
    experts->push_back({random_stored(Element::kQ4K, 64, 256), random_stored(Element::kQ4K, 64, 256),
                        random_stored(Element::kQ5_0, 256, 64)});
  }
  Graph graph("case");
  const Value x = graph.input("x", "rows", 256);
  const Value routes = route(channels_of(x, 0, 5), {{}, 3, /*normalizes=*/true, 1});
  graph.output("y", routed_experts(x, routes, {}, {experts, Activation::kSilu}));
  const auto on_gpu = compile(graph, Precision::kInt8);
  EXPECT_LT(error_of(*on_gpu, graph, 2), 2e-5);
  EXPECT_LT(error_of(*on_gpu, graph, 130), tiled_tolerance());
  const auto on_host = compile(graph, Precision::kF32, /*experts_on_gpu=*/false);
  EXPECT_LT(error_of(*on_host, graph, 20), 2e-5);
  EXPECT_EQ(device.backend().traffic().uses, 5);
}

TEST_P(Gpu, HeadsOfThePublishedSizesFitInSharedMemory) {
  Graph graph("case");
  const Value x = graph.input("x", "rows", 16);
  const auto project = [&](const char* name, Index outputs) { return linear(x, random_weight(name, outputs, 16)); };
  const Value latent =
      latent_attention(project("a", 3 * 512), project("b", 3 * 64), project("c", 512), project("d", 64), {}, 0.04F);
  const Value grouped = attention(project("q", 3 * 128), project("k", 128), project("v", 128), 128, CacheMode::kCausal);
  graph.output("y", concatenate(latent, grouped));
  EXPECT_LT(error_of(*compile(graph, Precision::kF32), graph, 40), 2e-5);
}

TEST_P(Gpu, MoreWorkgroupsThanOneDispatchMayHave) {
  Graph graph("case");
  graph.output("y", graph.input("x", "rows", 1024) * 3);
  EXPECT_LT(error_of(*compile(graph, Precision::kF32), graph, 8200), 2e-5);  // Vulkan promises 65,535.
}

TEST_P(Gpu, ValuesPassBetweenGraphsWithoutVisitingTheHost) {
  Graph graph("case");
  graph.output("y", graph.input("x", "rows", 4) * 2);
  const auto first = compile(graph, Precision::kF32);
  const auto second = compile(graph, Precision::kF32);
  const auto run = [&](Program& program, const Feed& rows) {
    const Sequence sequence{{rows}};
    program.run({&sequence, 1}, watcher);
  };
  const Matrix x = random_matrix(1000, 4, 1);
  run(*first, Feed(x));
  run(*second, Feed(x));
  second->output(0);
  const GpuWork before = device.backend().gpu_work();
  const Tensor kept = first->keep(first->pass_on(0).slice(10, 990));
  run(*first, Feed(kept));
  run(*second, first->pass_on(0).slice(989, 1));
  EXPECT_THAT(second->output(0).values,
              testing::ElementsAre(8 * x.row(999)[0], 8 * x.row(999)[1], 8 * x.row(999)[2], 8 * x.row(999)[3]));
  EXPECT_EQ(device.backend().gpu_work().submissions - before.submissions, 1);
  EXPECT_LT(device.backend().gpu_work().host_bytes - before.host_bytes, 100);
}

std::vector<std::string> named_gpu() {
  const std::optional<std::string> name = environment("GLOAM_TEST_GPU");
  return name ? std::vector{*name} : std::vector<std::string>();
}

INSTANTIATE_TEST_SUITE_P(Devices, Gpu, testing::ValuesIn(named_gpu()));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Gpu);

}  // namespace
}  // namespace gloam
