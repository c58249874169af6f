#include "backends/vulkan/matmul.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/system.h"

namespace gloam::vulkan {
namespace {

// These are the shaders' too.
constexpr Index kTile = 64;
constexpr Index kVectorOutputs = 16;
enum class Source : std::uint8_t { kRowsOfInput, kWindows, kPicks };

constexpr Index kFewestTiledOutputs = 8;
constexpr std::array<std::string_view, 3> kTilingNames = {"plain", "integers", "cooperative"};

void use_tiles(Kernel& kernel, const Adapter& adapter, Tiling tiling, const Product& product) {
  kernel.shader = Shader::kMatmulTiles;
  if (product.fine_inputs || product.layout.format == Format::kF32) return;
  if (tiling == Tiling::kIntegers && product.layout.is_quantized()) kernel.shader = Shader::kMatmulIntegers;
  if (tiling != Tiling::kCooperative || !adapter.fragment) return;
  kernel.shader = Shader::kMatmulCooperative;
  const auto subgroups = static_cast<unsigned>(kThreads / adapter.subgroup_size);
  const unsigned down = 1U << std::countr_zero(subgroups) / 2;
  const auto [m, n, k] = *adapter.fragment;
  std::ranges::copy(std::array<Word, 5>{m, n, k, down, subgroups / down}, kernel.constants.begin() + 3);
}

// Its sizes fill no tile evenly, and its format has both scales and offsets.
bool agrees_with_plain(Stream& stream, Tiling tiling, ThreadPool& pool) {
  constexpr Index kRows = 70;
  constexpr Index kOutputs = 90;
  constexpr Index kColumns = 176;
  constexpr float kTolerance = 0.02F;  // Of the largest sum. Rounding the inputs to a byte costs a fifth of that.
  const auto scattered = [](Index rows) {
    Matrix matrix(rows, kColumns);
    for (Index i = 0; i < rows * kColumns; ++i) matrix.values[i] = static_cast<float>((i * i + rows) % 1009) / 504 - 1;
    return matrix;
  };
  const Weight weight = weight_from("trial", scattered(kOutputs));
  Product product{.layout = {weight, Precision::kInt4}, .outputs = kOutputs, .rows = kRows};
  product.weights = stream.gpu().allocate(kOutputs * product.layout.row_bytes());
  upload_matrix(stream, product.layout, weight, nullptr, product.weights, pool);
  product.input = stream.constant(scattered(kRows).values);
  stream.finish();
  const auto sums_with = [&](Tiling one, Region& landing) {
    product.output = stream.constant(std::vector<float>(kRows * kOutputs, NAN));
    multiply(stream, one, product);
    return stream.download(product.output, landing);
  };
  std::array<Region, 2> landings;
  const std::span<float> plain = sums_with(Tiling::kPlain, landings[0]);
  const float bound = kTolerance * std::ranges::max(plain);
  return std::ranges::equal(plain, sums_with(tiling, landings[1]),
                            [&](float a, float b) { return std::abs(a - b) <= bound; });
}

std::vector<Tiling> wanted_tilings(const Adapter& adapter) {
  if (const std::optional<std::string> name = environment("GLOAM_VULKAN_MATMUL")) {
    const auto tiling = static_cast<Tiling>(std::ranges::find(kTilingNames, *name) - kTilingNames.begin());
    if (tiling > Tiling::kCooperative)
      fail<UsageError>("GLOAM_VULKAN_MATMUL is {:?}; give plain, integers or cooperative", *name);
    if (tiling == Tiling::kCooperative && !adapter.fragment) fail("{} has no cooperative matrices", adapter.name());
    return {tiling};
  }
  std::vector<Tiling> tilings;
  if (adapter.fragment && !adapter.is_software()) tilings.push_back(Tiling::kCooperative);
  if (adapter.has_fast_integer_dots) tilings.push_back(Tiling::kIntegers);
  return tilings;
}

}  // namespace

void multiply(Stream& stream, Tiling tiling, const Product& product) {
  const Product& p = product;
  if (p.rows == 0) return;
  const bool is_routed = p.picks_per_row > 0;
  const op::Conv* conv = p.conv;
  const Index taps = conv != nullptr ? conv->taps : 1;
  const Index width = p.layout.columns / taps;
  const Index own_heads = is_routed ? 1 : p.heads;  // That share a row of the input, and of the output.
  const Index uses = p.rows * (is_routed ? p.picks_per_row : p.heads);
  const Source source = is_routed ? Source::kPicks : conv != nullptr ? Source::kWindows : Source::kRowsOfInput;
  Launch launch{.kernel = {Shader::kMatmulVectors, {p.layout.format, source, width % 4 == 0}},
                .inputs = {p.batch_layout, p.input, p.factor, p.addend, p.routes, p.picks},
                .output = p.output,
                // clang-format off
      .constants = {p.rows, low_half(p.weights), high_half(p.weights), low_half(p.bias), high_half(p.bias),
                    p.layout.row_bytes(), p.layout.columns, p.layout.group,
                    p.outputs, p.heads, own_heads * width, own_heads * p.outputs / (p.is_gated ? 2 : 1),
                    p.input_space, p.output_space,
                    taps, conv != nullptr ? conv->stride : 1, conv != nullptr ? conv->dilation : 1,
                    conv != nullptr ? conv->padding : 0,
                    p.activation, p.bias.bytes > 0, p.is_gated, p.factor.bytes > 0, p.addend.bytes > 0,
                    p.picks_per_row, p.picks_per_input},
                // clang-format on
                .multiplications = uses * p.outputs * p.layout.columns};
  Index passes = 0;  // Over the weights of one head.
  if (p.rows <= kMostVectorRows) {
    launch.kernel.constants[3] = is_routed ? 1 : std::bit_ceil(static_cast<unsigned>(p.rows));
    passes = is_routed ? uses : p.heads;
    launch.groups = passes * ceil_div(p.outputs, kVectorOutputs);
  } else if (p.outputs < kFewestTiledOutputs && !is_routed) {
    launch.kernel.shader = Shader::kMatmulNarrow;
    passes = uses;
    launch.groups = ceil_div(uses * ceil_div(p.outputs, 2), kThreads);
  } else {
    use_tiles(launch.kernel, stream.gpu().adapter(), tiling, p);
    launch.groups = p.heads * ceil_div(p.rows, kTile) * ceil_div(p.outputs, kTile);
    passes = std::min(uses, p.heads * ceil_div(p.rows, kTile));
    launch.multiplications = std::max(uses, passes * kTile) * p.outputs * p.layout.columns;
  }
  launch.bytes_by_address = passes * p.outputs * p.layout.row_bytes() + p.bias.bytes;
  stream.dispatch(launch);
}

Tiling choose_tiling(Stream& stream, ThreadPool& pool, Watcher& watcher) {
  const Adapter& adapter = stream.gpu().adapter();
  for (const Tiling tiling : wanted_tilings(adapter)) {
    std::string problem = "it gives wrong sums";
    try {
      if (tiling == Tiling::kPlain || agrees_with_plain(stream, tiling, pool)) return tiling;
    } catch (const Error& error) {
      problem = error.what();
    }
    watcher.warn(fmt::format("{} cannot use the {} matmul, so it gets a slower one: {}", adapter.name(),
                             kTilingNames.at(static_cast<std::size_t>(tiling)), problem));
  }
  return Tiling::kPlain;
}

}  // namespace gloam::vulkan
