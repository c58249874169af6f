// Each operation against the cpu back end. Sizes are chosen to reach every kernel, and its ragged ends.
#include <fcntl.h>
#include <unistd.h>

#include "cuda/check.h"
#include "graph/record.h"

namespace gloam::cuda {
namespace {

constexpr std::array kActivations = {Activation::kGelu, Activation::kGeluTanh, Activation::kSilu, Activation::kRelu,
                                     Activation::kElu,  Activation::kMish,     Activation::kTanh};
constexpr std::array kFloats = {Precision::kF32, Precision::kBf16};

const Runs kFewRows = {{1}, {1}, {1}, {2}, {1, 0, 2}, {4}};
const Runs kManyRows = {{17}, {3, 0, 70}, {3, 0, 70}, {3, 0, 70}};

Value project(Value x, const std::string& name, Index outputs) {
  return linear(x, random_weight(name, outputs, x.channels()), random_weight(name + ".bias", 1, outputs));
}

Weight vector_for(Value x, const std::string& name) { return random_weight(name, 1, x.channels()); }

void rows_and_elements(Bench& bench) {
  Graph graph("elements");
  const Value x = graph.input("x", "rows", 78);
  const Value y = graph.input("y", "rows", 78);
  const Value vector = graph.input_vector("vector", 78);
  const Value ids = graph.input_ids("ids", "rows");
  for (const Activation function : kActivations)
    graph.output(fmt::format("activation {}", static_cast<int>(function)), activate(x * 4, function));
  graph.output("arithmetic", leaky_relu(x + y, 0.1F) * y * vector);
  graph.output("snake", snake(x, vector_for(x, "alpha")));
  graph.output("channels", concatenate(channels_of(x, 5, 70), y));
  graph.output("fold", fold(x, 4));
  graph.output("unfold", unfold(x, 3));
  graph.output("reflect", reflect_start(x));
  graph.output("chosen", chosen_rows(x));
  graph.output("embed", add_positions(embed(ids, random_weight("table", 9, 78)), random_weight("positions", 60, 78)));
  const Value angles = rotary_angles(x, {1, 0.3F, 0.01F});
  graph.output("halves", rope(x, angles, 13, Pairing::kHalves));
  graph.output("adjacent", rope(x, angles, 6, Pairing::kAdjacent));
  compare(bench, graph, {.runs = {{2}, {7, 2, 13}, {7, 2, 13}, {7, 2, 13}}, .ids = 9});
}

void norms(Bench& bench) {
  for (const Index width : {7, 96, 2050, 2304}) {
    Graph graph(fmt::format("norms of {}", width));
    const Value x = graph.input("x", "rows", width);
    const Value scale = graph.input_vector("scale", width);
    const Value shift = graph.input_vector("shift", width);
    const auto all = [&] {
      return std::array{layer_norm(x, vector_for(x, "gain"), vector_for(x, "bias"), 1e-5F),
                        rms_norm(x, vector_for(x, "gain"), 0.1F), modulated_norm(x, scale, shift, 1e-6F)};
    };
    for (const Value normed : all()) graph.output(fmt::format("alone {}", normed.id), normed);
    for (const Value normed : all()) graph.output(fmt::format("fused {}", normed.id), project(normed, "w", 9));
    graph.output("response", response_norm(x, {vector_for(x, "gain"), vector_for(x, "bias"), 1e-6F}));
    compare(bench, graph, {{{1}, {2, 1}, {5, 3}}});
  }
}

// Every way in which a product can end. `weight_of` makes its matrices.
Graph products(Index width, const std::function<Weight(const std::string&, Index rows, Index columns)>& weight_of) {
  Graph graph(fmt::format("products of {}", width));
  const Value x = graph.input("x", "rows", width);
  const Value residual = graph.input("residual", "rows", 37);
  const Value vector = graph.input_vector("vector", 37);
  const Value angles = rotary_angles(x, {1, 0.3F});
  const auto times = [&](const std::string& name, Index outputs) {
    return linear(x, weight_of(name, outputs, width), random_weight(name + ".bias", 1, outputs));
  };
  graph.output("scaled", activate(times("a", 37), Activation::kGelu) * vector + residual);
  const std::array five = {times("b", 24), linear(x, weight_of("c", 12, width)), times("d", 1), times("e", 21),
                           times("f", 21)};
  graph.output("one", five[2]);
  graph.output("gated", activate(five[3], Activation::kSilu) * five[4]);
  graph.output("fifth", times("g", 3));
  graph.output("halves", rope(five[0], angles, 8, Pairing::kHalves));
  graph.output("adjacent", rope(five[1], angles, 6, Pairing::kAdjacent));
  graph.output("heads", linear(x, {.weight = weight_of("h", 10, width / 2), .heads = 2}));
  return graph;
}

void float_products(Bench& bench) {
  // They are BF16 already, so a few rows are exact at that precision too.
  const auto rounded = [](const std::string& name, Index rows, Index columns) {
    Matrix matrix(random_weight(name, rows, columns).read_all(), columns);
    for (float& weight : matrix.values) weight = from_bf16(to_bf16(weight));
    return weight_from(name, matrix);
  };
  for (const Index width : {50, 1096}) {
    for (const Precision precision : kFloats) {
      compare(bench, products(width, rounded), {kFewRows, precision, kF32Tolerance});
      compare(bench, products(width, rounded), {kManyRows, precision});
    }
  }
}

// The cpu back end at F32 multiplies by what the codes stand for.
void quantized_products(Bench& bench) {
  for (const Grouping grouping : {Grouping{8, 128}, {8, 16}, {4, 32}, {4, 16}, {4, 64, true}, {8, 32, true, false}}) {
    const auto stored = [&](const std::string& name, Index rows, Index columns) {
      const Weight floats = random_weight(name, rows, columns);
      return weight_from(name, rows, columns, grouping, [=](Index first, Index count) {
        QuantizedRows codes = quantize(floats.read_rows(first, count), columns, grouping);
        if (!grouping.has_offsets || grouping.has_zeros) return codes;
        for (std::size_t i = 0; i < codes.zeros.size(); ++i)
          codes.offsets.push_back(codes.scales[i] * static_cast<float>(grouping.middle() - codes.zeros[i]));
        codes.zeros.clear();
        return codes;
      });
    };
    compare(bench, products(70, stored), {{{1}, {2}, {6, 7}}, Precision::kInt8, kF32Tolerance});
    compare(bench, products(4400, stored), {{{1}, {3}}, Precision::kInt8, kF32Tolerance});
    compare(bench, products(200, stored), {{{3, 20}}, Precision::kInt8});
  }
}

void quantizing_products(Bench& bench) {
  for (const int bits : {4, 8}) {
    const Weight floats = random_weight("w", 9000, 64);  // More pairs than a GPU has warps.
    Matrix rounded(floats.rows, floats.columns);
    const Grouping grouping = default_grouping(bits, floats.columns);
    dequantize(quantize(floats.read_all(), floats.columns, grouping), floats.columns, grouping, rounded.values);
    std::array graphs = {Graph("floats"), Graph("rounded")};
    graphs[0].output("y", linear(graphs[0].input("x", "rows", 64), floats));
    graphs[1].output("y", linear(graphs[1].input("x", "rows", 64), weight_from("w", rounded)));
    const std::array programs = {bench.on_gpu(graphs[0], bits == 4 ? Precision::kInt4 : Precision::kInt8),
                                 bench.on_cpu(graphs[1])};
    const Matrix x = random_matrix(1, 64, 1);
    for (const auto& program : programs) program->run(std::array{Sequence{{Feed(x)}}}, bench.watcher);
    expect_close(programs[0]->output(0).values, programs[1]->output(0).values, kF32Tolerance, "the product");
  }
}

void convolutions(Bench& bench) {
  Graph graph("convolutions");
  const Value x = graph.input("x", "frames", 18);
  const auto window = [&](const std::string& name, Index outputs, Index taps, Index heads) {
    return op::Linear{.weight = random_weight(name, outputs, taps * 18 / heads),
                      .bias = random_weight(name + ".bias", 1, outputs),
                      .heads = heads};
  };
  graph.output("strided", activate(conv(x, {window("a", 11, 3, 1), 3, 2}), Activation::kGelu));
  graph.output("dilated", x + conv(x, {window("b", 18, 7, 1), 7, 1, 3}));
  graph.output("even", conv(x, {window("c", 8, 6, 1), 6, 3, 1, 1}));
  graph.output("grouped", conv(x, {window("d", 9, 5, 3), 5}));
  graph.output("depthwise", conv(x, {window("e", 18, 7, 18), 7}));
  for (const Precision precision : {Precision::kF32, Precision::kBf16, Precision::kInt8})
    compare(bench, graph, {{{4}, {9, 31}}, precision});
}

Graph attending(Index size, KeyCache cache) {
  Graph graph(fmt::format("attention of {}, kind {}", size, static_cast<int>(cache)));
  const Value queries = graph.input("queries", "tokens", 4 * size);
  const char* space = cache == KeyCache::kWriteOnce ? "states" : "tokens";
  const Value keys = graph.input("keys", space, 2 * size);
  const Value values = graph.input("values", space, 2 * size);
  graph.output("of inputs", attention(queries * 0.5F, keys, values, size, cache));
  const Value visible = cache == KeyCache::kNone ? graph.input_ids("visible", "tokens") : Value();
  graph.output(
      "of products",
      project(attention(queries, project(keys, "k", size), project(values, "v", size), size, cache, visible), "o", 16));
  return graph;
}

void attention_of(Bench& bench, KeyCache cache, const Runs& runs) {
  for (const Precision precision : kFloats) {
    for (const Index size : {10, 24, 64, 128})
      compare(bench, attending(size, cache), {.runs = runs, .precision = precision, .second_rows = 130, .ids = 140});
  }
}

// Sparse latent attention, for all rows and for the chosen ones.
Graph latent_layer(bool selects) {
  Graph graph("latent");
  const Value x = graph.input("x", "tokens", 40);
  const Value latents = project(x, "latents", 32);
  const Value rotated = project(x, "rotated", 8);
  for (const Value rows : {x, chosen_rows(x)}) {
    Value selection;
    if (selects) {
      selection = select_keys(project(rows, "u", 9 * 12), project(rows, "m", 9), project(x, "k", 12), {70, true});
      graph.output(fmt::format("selection {}", rows.id), selection);
    }
    graph.output(
        fmt::format("mixed {}", rows.id),
        latent_attention(project(rows, "q", 3 * 32), project(rows, "p", 3 * 8), latents, rotated, selection, 0.15F));
  }
  return graph;
}

void latent_attention_and_selection(Bench& bench) {
  const Runs runs = {{60, 3}, {40, 1}, {1, 1}, {1, 1}, {1, 1}};
  compare(bench, latent_layer(true), {runs});
  for (const Precision precision : kFloats) compare(bench, latent_layer(false), {runs, precision});
}

void tied_and_shared_selections(Bench& bench) {
  Graph graph("ties");
  const Value queries = graph.input("queries", "tokens", 1);
  graph.output("selection", select_keys(queries, queries, graph.input("keys", "tokens", 1), {300, true}));
  const std::array programs = {bench.on_gpu(graph, Precision::kF32), bench.on_cpu(graph)};
  const std::array caches = {programs[0]->new_cache(), programs[1]->new_cache()};
  for (const Index rows : {700, 1, 2}) {
    const Matrix weights = random_matrix(rows, 1, rows);
    Matrix keys = random_matrix(rows, 1, rows + 1);
    for (float& key : keys.values) key = std::round(key);
    for (const int side : {0, 1}) {
      const Sequence sequence{{Feed(weights), Feed(keys)}, caches.at(side).get(), 1, /*continues_draft=*/rows == 2};
      programs.at(side)->run({&sequence, 1}, bench.watcher);
    }
    expect_close(programs[0]->output(0).values, programs[1]->output(0).values, 1e-6, "the selection");
  }
}

std::shared_ptr<const ExpertSet> random_experts(Index count, Index width) {
  const fs::path path = fs::temp_directory_path() / fmt::format("gloam-experts-{}", getpid());
  const std::vector<float> weights = random_values(count * 3 * width * width, 1, 0.2F);
  write_file(path, bytes_of(std::span(weights)));
  const auto file = std::make_shared<const File>(path, O_RDONLY);
  fs::remove(path);
  ExpertSet experts(count);
  Index offset = 0;
  for (Expert& expert : experts) {
    for (StoredMatrix& matrix : expert) {
      matrix = {"expert", {Element::kF32, width}, width, {file, offset, 4 * width * width}};
      offset += matrix.data.size;
    }
  }
  return std::make_shared<const ExpertSet>(experts);
}

void routes_and_experts(Bench& bench) {
  static const auto experts = random_experts(11, 32);  // They outlive the cache that knows them.
  Graph graph("experts");
  const Value x = graph.input("x", "tokens", 32);
  graph.output("wide", route(project(x, "wide", 300), {random_weight("bias", 1, 300), 8, false, 2.5F}));
  const Value routes = route(project(x, "router", 11), {random_weight("bias", 1, 11), 3, true, 2.5F});
  const Value first = x + routed_experts(x, routes, routes, {experts, Activation::kSilu, experts});
  graph.output("mixed", first + routed_experts(first, routes, {}, {experts, Activation::kSilu}));
  compare(bench, graph, {{{1}, {1}, {1}, {70, 2}, {1, 1}}});
}

}  // namespace

Checks operation_checks() {
  // The third run of a layout is replayed, and 256 rows outgrow a cache's first block.
  const Runs growing = {{150, 1, 20}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {110, 0, 3}, {2}};
  return {
      {"rows and elements", rows_and_elements},
      {"norms", norms},
      {"float products", float_products},
      {"quantized products", quantized_products},
      {"quantizing products", quantizing_products},
      {"convolutions", convolutions},
      {"attention without a cache", [](Bench& bench) { attention_of(bench, KeyCache::kNone, {{3}, {135, 0, 17}}); }},
      {"causal attention", [=](Bench& bench) { attention_of(bench, KeyCache::kCausal, growing); }},
      {"write-once attention",
       [](Bench& bench) { attention_of(bench, KeyCache::kWriteOnce, {{18, 1}, {1, 1}, {1, 1}, {1, 1}}); }},
      {"attention over many tiles",
       [](Bench& bench) { compare(bench, attending(64, KeyCache::kCausal), {{{1100}, {1}}, Precision::kBf16}); }},
      {"latent attention and selection", latent_attention_and_selection},
      {"tied and shared selections", tied_and_shared_selections},
      {"routes and experts", routes_and_experts},
  };
}

}  // namespace gloam::cuda
