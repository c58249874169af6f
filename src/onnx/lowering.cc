#include "onnx/lowering.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/weight_writer.h"

namespace gloam::onnx {
namespace {

using Axes = std::vector<Index>;

class Lowerer {
 public:
  Lowerer(const Graph& graph, const Lowering& lowering, const fs::path& path, ThreadPool& pool, Watcher& watcher)
      : graph_(&graph),
        lowering_(lowering),
        type_(float_type(lowering.precisions.weights)),
        watcher_(watcher),
        b_(path, graph.name()),
        weights_(b_, lowering.precisions.weights, lowering.precisions.asymmetric, pool, watcher),
        names_(graph.values().size()) {}

  Interface run() {
    for (const int value : graph_->inputs()) {
      if (!is_left_to_encoder(value)) names_[value] = declare_input(value);
    }
    if (has_attention(CacheMode::kCausal)) declare_decoder_inputs();
    const std::string stage = "writing " + graph_->name();
    const auto total = static_cast<double>(graph_->nodes().size());
    for (double done = 0; const Node& node : graph_->nodes()) {
      if (!is_left_to_encoder(node.output)) lower_node(node);
      watcher_.progress(stage, ++done, total);
    }
    for (const int value : graph_->outputs()) declare_output(value);
    if (lowering_.decoder != nullptr) give_cross_keys(*lowering_.decoder);
    for (const auto& [port, name] : presents_) b_.output(port, name);
    return b_.finish(lowering_.properties);
  }

 private:
  const ValueInfo& info(int value) const { return graph_->values()[value]; }
  const Name& in(int index) const { return names_[node_->inputs[index]]; }
  Index channels_in(int index) const { return info(node_->inputs[index]).channels; }

  bool is_split() const { return lowering_.cross_keys == CrossKeys::kFromEncoder; }
  bool is_left_to_encoder(int value) const {
    return is_split() && graph_->inputs().size() > 1 && info(value).space == info(graph_->inputs()[1]).space;
  }

  void lower_node(const Node& node) {
    node_ = &node;
    names_[node.output] = std::visit([&](const auto& operation) { return lower(operation); }, node.operation);
  }

  static bool is_attention(const Node& node, CacheMode cache) {
    const auto* attention = std::get_if<op::Attention>(&node.operation);
    return attention != nullptr && attention->cache == cache;
  }
  bool has_attention(CacheMode cache) const {
    return std::ranges::any_of(graph_->nodes(), [&](const Node& node) { return is_attention(node, cache); });
  }

  template <class Kind>
  bool is_read_by(int value, int as_input) const {
    return std::ranges::any_of(graph_->nodes(), [&](const Node& node) {
      return std::holds_alternative<Kind>(node.operation) && node.inputs[as_input] == value;
    });
  }

  // Ports.

  Name swap_time_and_channels(const Name& x) { return b_.op("Transpose", {x}, {{"perm", Axes{0, 2, 1}}}); }

  Name declare_input(int value) {
    const auto& [name, type, space, channels] = info(value);
    if (type == ValueType::kInteger)
      return ids_ = b_.input({name, is_split() ? Type::kI32 : Type::kI64, {"batch", length_of(space)}});
    if (is_read_by<op::Splice>(value, 2)) return b_.input({name, type_, {"audio_rows", channels}});
    if (name != kFeatures) return b_.input({name, type_, {"batch", length_of(space), channels}});
    // A signal comes as feature extractors give it: in F32, and channels first.
    return swap_time_and_channels(
        b_.cast(b_.input({name, is_split() ? type_ : Type::kF32, {windows(), channels, "frames"}}), type_));
  }

  // The symbol for a space's rows. The first space that is not the sequence's own holds "states".
  Extent length_of(int space) {
    const RowSpace& rows = graph_->spaces()[space];
    if (rows.kind == RowSpace::Kind::kSingle) return 1;
    if (rows.kind == RowSpace::Kind::kChosen || space == info(graph_->inputs()[0]).space) return "sequence";
    if (states_space_ < 0) states_space_ = space;
    return space == states_space_ ? "states" : fmt::format("rows_{}", space);
  }

  std::string windows() const { return lowering_.drops_padding ? "windows" : "batch"; }

  void declare_decoder_inputs() {
    // A decoder that attends to an encoder starts all its sequences together, so it needs no mask.
    if (!has_attention(CacheMode::kWriteOnce)) mask_ = b_.input({Name(kMask), Type::kI64, {"batch", "total_sequence"}});
    if (!is_split()) positions_ = b_.input({Name(kPositions), Type::kI64, {"batch", "sequence"}});
    for (Index layer = 0; const Node& node : graph_->nodes()) {
      if (!is_attention(node, CacheMode::kCausal)) continue;
      for (const char* kind : {"key", "value"}) b_.input(heads_port(node, kPast, layer, kind, "past_sequence"));
      ++layer;
    }
    if (is_split()) positions_ = b_.op("Add", {positions_of(ids_), b_.extent(fmt::format("{}0.key", kPast), 2)});
  }

  Port heads_port(const Node& attention, std::string_view when, Index layer, const char* kind,
                  const char* length) const {
    const Index size = std::get<op::Attention>(attention.operation).head_size;
    return {fmt::format("{}{}.{}", when, layer, kind),
            type_,
            {"batch", info(attention.inputs[1]).channels / size, length, size}};
  }

  Name swap_time_and_heads(const Name& x) { return b_.op("Transpose", {x}, {{"perm", Axes{0, 2, 1, 3}}}); }
  Name by_heads(const Name& x, Index head_size) {
    return swap_time_and_heads(b_.op("Reshape", {x, b_.integers({0, 0, -1, head_size})}));
  }

  // Goes on into the part of the decoder that reads only the encoder's states.
  void give_cross_keys(const Graph& decoder) {
    const Name states = names_[graph_->outputs()[0]];
    graph_ = &decoder;
    names_.assign(decoder.values().size(), states);
    for (const Node& node : decoder.nodes()) {
      if (is_left_to_encoder(node.output)) lower_node(node);
      if (!is_attention(node, CacheMode::kWriteOnce)) continue;
      ++layer_;
      for (const auto& [kind, input] : {std::pair("cross_key", 1), {"cross_value", 2}}) {
        b_.output(heads_port(node, kPresent, layer_, kind, "states"),
                  by_heads(names_[node.inputs[input]], std::get<op::Attention>(node.operation).head_size));
      }
    }
  }

  void declare_output(int value) {
    const ValueInfo& output = info(value);
    if (!lowering_.drops_padding) {
      return b_.output({output.name, type_, {"batch", length_of(output.space), output.channels}}, names_[value]);
    }
    const Name mask = b_.input({Name(kFrameMask), Type::kI64, {windows(), "frames"}});
    const Name lengths = rows_in(output.space, b_.op("ReduceSum", {mask, b_.integers({1})}, {{"keepdims", 0}}));
    const Name real = b_.op("Less", {b_.count_up_to(b_.extent(names_[value], 1)), b_.unsqueeze(lengths, {1})});
    const Name places = b_.op("Transpose", {b_.op("NonZero", {real})});
    b_.output({output.name, type_, {"audio_rows", output.channels}}, b_.op("GatherND", {names_[value], places}));
    b_.output({"audio_feature_lengths", Type::kI64, {windows()}}, lengths);
  }

  Name rows_in(int space, const Name& given_rows) {
    const RowSpace& rows = graph_->spaces()[space];
    if (rows.parent < 0) return given_rows;
    return b_.op("Div",
                 {b_.op("Add", {rows_in(rows.parent, given_rows), b_.integer(rows.slack)}), b_.integer(rows.divisor)});
  }

  // [batch, sequence]. Without a cache, the rows of x start at 0.
  Name positions_of(const Name& x) {
    if (!positions_.empty()) return positions_;
    return b_.op("Expand", {b_.count_up_to(b_.extent(x, 1)), b_.op("Shape", {x}, {{"end", 2}})});
  }

  // [batch or 1, 1, sequence, total]. A padding row still sees itself, since a row that sees nothing gives NaN.
  const Name& visible_keys(const Name& past) {
    if (!visible_.empty()) return visible_;
    const Name cached = b_.extent(past, 2);
    const Name rows = b_.extent(positions_, 1);
    const Name keys = b_.count_up_to(b_.op("Add", {cached, rows}));
    const Name queries = b_.unsqueeze(b_.op("Add", {b_.count_up_to(rows), cached}), {0, 1, 3});
    visible_ = b_.op("LessOrEqual", {keys, queries});
    if (mask_.empty()) return visible_;
    const Name real = b_.unsqueeze(b_.cast(mask_, Type::kBool), {1, 2});
    return visible_ = b_.op("Or", {b_.op("And", {visible_, real}), b_.op("Equal", {keys, queries})});
  }

  // Operations.

  Precision end_precision(std::optional<Precision> chosen) const {
    return chosen.value_or(std::max(lowering_.precisions.weights, Precision::kInt8));
  }

  Name lower(const op::Embed& embed) {
    return weights_.look_up(embed.table, end_precision(lowering_.precisions.embedding), in(0));
  }

  // The k-th placeholder of the whole batch takes row k, after a row of zeros that lets a step come with no rows.
  Name lower(const op::Splice& splice) {
    const Name marked = b_.op("Equal", {in(1), b_.integer(splice.placeholder)});
    const Name ones = b_.cast(marked, Type::kI64);
    const Name counts = b_.op("CumSum", {b_.op("Reshape", {ones, b_.integers({-1})}), b_.integer(0)});
    const Name places = b_.op("Mul", {b_.op("Reshape", {counts, b_.op("Shape", {ones})}), ones});
    const Name rows = b_.op("Concat", {b_.filled(b_.integers({1, channels_in(2)}), 0, type_), in(2)}, {{"axis", 0}});
    return b_.op("Where", {b_.unsqueeze(marked, {2}), b_.op("Gather", {rows, places}), in(0)});
  }

  Name lower(const op::AddPositions& add) {
    const Precision precision = type_ == Type::kF32 ? Precision::kF32 : lowering_.precisions.weights;
    return b_.op("Add", {in(0), weights_.look_up(add.table, precision, positions_of(in(0)))});
  }

  Name lower(const op::Linear& linear) {
    const bool is_head = graph_->spaces()[info(node_->output).space].kind == RowSpace::Kind::kChosen &&
                         std::ranges::count(graph_->outputs(), node_->output) > 0;
    const Precision precision = is_head ? end_precision(lowering_.precisions.head)
                                        : std::max(lowering_.precisions.weights, linear.least_precision);
    const Name product = weights_.multiply(in(0), linear.weight, precision);
    return linear.bias ? b_.op("Add", {product, weights_.vector(linear.bias)}) : product;
  }

  Name lower(const op::Conv& conv) {
    std::vector<Name> inputs = {swap_time_and_channels(in(0)),
                                weights_.convolution_kernel(conv.linear.weight, conv.taps)};
    if (conv.linear.bias) inputs.push_back(weights_.vector(conv.linear.bias));
    return swap_time_and_channels(b_.op("Conv", inputs,
                                        {{"pads", Axes(2, conv.padding)},
                                         {"strides", Axes{conv.stride}},
                                         {"dilations", Axes{conv.dilation}},
                                         {"group", conv.linear.heads}}));
  }

  Name lower(const op::Norm& norm) {
    if (node_->inputs.size() > 1) {
      const Name ones = b_.cast(b_.floats(std::vector<float>(channels_in(0), 1)), type_);
      const Name plain = b_.op("LayerNormalization", {in(0), ones}, {{"epsilon", norm.epsilon}});
      return b_.op("Add", {b_.op("Mul", {plain, b_.op("Add", {in(1), ones})}), in(2)});
    }
    const bool is_by_heads = norm.gain.columns < channels_in(0);
    const Name x =
        is_by_heads
            ? b_.op("Reshape", {in(0), b_.integers({0, 0, channels_in(0) / norm.gain.columns, norm.gain.columns})})
            : in(0);
    std::vector<Name> inputs = {x, weights_.vector(norm.gain)};
    if (norm.bias) inputs.push_back(weights_.vector(norm.bias));
    const Name normed =
        b_.op(norm.centred ? "LayerNormalization" : "RMSNormalization", inputs, {{"epsilon", norm.epsilon}});
    return is_by_heads ? b_.op("Reshape", {normed, b_.integers({0, 0, channels_in(0)})}) : normed;
  }

  Name number(float value) { return b_.cast(b_.floats({value}), type_); }

  Name lower(const op::ResponseNorm& norm) {
    const Name lengths = b_.op("ReduceL2", {in(0), b_.integers({1})});
    const Name mean = b_.op("Add", {b_.op("ReduceMean", {lengths, b_.integers({2})}), number(norm.epsilon)});
    const Name factors =
        b_.op("Add", {b_.op("Mul", {b_.op("Div", {lengths, mean}), weights_.vector(norm.gain)}), number(1)});
    return b_.op("Add", {b_.op("Mul", {in(0), factors}), weights_.vector(norm.bias)});
  }

  // The value stands for the cosines, and its sines are kept beside it. The angles are F32 at any precision.
  Name lower(const op::RotaryAngles& rotary) {
    const Name positions = b_.unsqueeze(b_.cast(positions_of(in(0)), Type::kF32), {2});
    const Name angles = b_.op("Mul", {positions, b_.floats(rotary.frequencies)});
    const auto wave = [&](const char* function) {
      const Name values = b_.op(function, {angles});
      return b_.cast(rotary.magnitude == 1 ? values : b_.op("Mul", {values, b_.floats({rotary.magnitude})}), type_);
    };
    Name cosines = wave("Cos");
    sines_[cosines] = wave("Sin");
    return cosines;
  }

  Name lower(const op::Rope& rope) {
    return b_.op("RotaryEmbedding", {in(0), in(1), sines_.at(in(1))},
                 {{"num_heads", channels_in(0) / rope.head_size},
                  {"rotary_embedding_dim", channels_in(1)},
                  {"interleaved", rope.pairing == Pairing::kAdjacent ? 1 : 0}});
  }

  Name lower(const op::Attention& attention) {
    const Index key_heads = channels_in(1) / attention.head_size;
    const Attributes heads = {{"q_num_heads", channels_in(0) / attention.head_size}, {"kv_num_heads", key_heads}};
    if (attention.cache == CacheMode::kWriteOnce && lowering_.cross_keys == CrossKeys::kCached) {
      return b_.op("Attention", {in(0), cached_cross("cross_key", 1), cached_cross("cross_value", 2)}, heads);
    }
    if (attention.cache == CacheMode::kWriteOnce && is_split()) {
      const auto given = [&](const char* kind) { return b_.input(heads_port(*node_, kPast, layer_, kind, "states")); };
      const Name mixed =
          b_.op("Attention", {by_heads(in(0), attention.head_size), given("cross_key"), given("cross_value")});
      return b_.op("Reshape", {swap_time_and_heads(mixed), b_.integers({0, 0, -1})});
    }
    if (node_->inputs.size() > 3) {
      if (limited_keys_.empty())
        limited_keys_ = b_.op("Less", {b_.count_up_to(b_.extent(in(3), 1)), b_.unsqueeze(in(3), {1, 3})});
      return b_.op("Attention", {in(0), in(1), in(2), limited_keys_}, heads);
    }
    if (attention.cache != CacheMode::kCausal) return b_.op("Attention", {in(0), in(1), in(2)}, heads);

    ++layer_;
    const Name keys = fmt::format("{}{}.key", kPast, layer_);
    const Name values = fmt::format("{}{}.value", kPast, layer_);
    const std::vector<Name> results =
        b_.op_with_outputs(3, "Attention", {in(0), in(1), in(2), visible_keys(keys), keys, values}, heads);
    presents_.emplace_back(heads_port(*node_, kPresent, layer_, "key", "total_sequence"), results[1]);
    presents_.emplace_back(heads_port(*node_, kPresent, layer_, "value", "total_sequence"), results[2]);
    return results[0];
  }

  Name cached_cross(const char* kind, int input) {
    const auto port = [&](std::string_view when, const char* length) {
      return Port{fmt::format("{}{}.{}", when, layer_, kind), type_, {"batch", length, channels_in(input)}};
    };
    const Name all = b_.op("Concat", {b_.input(port(kPast, "past_states")), in(input)}, {{"axis", 1}});
    return presents_.emplace_back(port(kPresent, "total_states"), all).second;
  }

  Name lower(const op::Activate& activate) {
    switch (activate.function) {
      case Activation::kGelu:
        return b_.op("Gelu", {in(0)});
      case Activation::kGeluTanh:
        return b_.op("Gelu", {in(0)}, {{"approximate", "tanh"}});
      case Activation::kSilu:
        return b_.op("Mul", {in(0), b_.op("Sigmoid", {in(0)})});
      case Activation::kRelu:
        return b_.op("Relu", {in(0)});
      case Activation::kElu:
        return b_.op("Elu", {in(0)});
      case Activation::kMish:
        return b_.op("Mul", {in(0), b_.op("Tanh", {b_.op("Softplus", {in(0)})})});
      case Activation::kTanh:
        return b_.op("Tanh", {in(0)});
      case Activation::kNone:
        break;
    }
    return in(0);
  }

  template <class Other>
  Name lower(const Other& /*operation*/) {
    fail("ONNX has no form of latent attention or of routed experts");
  }

  Name lower(const op::Scale& scale) {
    if (scale.positive == scale.negative) return b_.op("Mul", {in(0), number(scale.positive)});
    return b_.op("LeakyRelu", {in(0)}, {{"alpha", scale.negative}});
  }

  Name lower(const op::Snake& snake) {
    const Name alpha = weights_.vector(snake.alpha);
    const Name sine = b_.op("Sin", {b_.op("Mul", {in(0), alpha})});
    return b_.op(
        "Add", {in(0), b_.op("Div", {b_.op("Mul", {sine, sine}), b_.op("Add", {alpha, number(op::Snake::kEpsilon)})})});
  }

  Name slice(const Name& x, Index axis, Index first, Index count) {
    return b_.op("Slice", {x, b_.integers({first}), b_.integers({first + count}), b_.integers({axis})});
  }

  Name lower(const op::Channels& part) { return slice(in(0), 2, part.first, info(node_->output).channels); }
  Name lower(op::Concatenate /*concatenate*/) { return b_.op("Concat", {in(0), in(1)}, {{"axis", 2}}); }
  Name lower(op::Reflect /*reflect*/) { return b_.op("Concat", {slice(in(0), 1, 1, 1), in(0)}, {{"axis", 1}}); }
  Name lower(const op::Unfold& unfold) {
    return b_.op("Reshape", {in(0), b_.integers({0, -1, channels_in(0) / unfold.factor})});
  }
  Name lower(op::Add /*add*/) { return b_.op("Add", {in(0), in(1)}); }
  Name lower(op::Multiply /*multiply*/) { return b_.op("Mul", {in(0), in(1)}); }
  Name lower(const op::Fold& fold) {
    return b_.op("Reshape", {in(0), b_.integers({0, -1, channels_in(0) * fold.factor})});
  }
  Name lower(op::ChosenRows /*chosen*/) { return in(0); }  // The ports give every position.

  const Graph* graph_;
  const Lowering& lowering_;
  Type type_;
  Watcher& watcher_;
  Builder b_;
  WeightWriter weights_;
  std::vector<Name> names_;  // Of each value.
  const Node* node_ = nullptr;
  Name ids_;
  Name mask_;
  Name positions_;
  Name visible_;
  std::map<Name, Name> sines_;
  Name limited_keys_;
  int states_space_ = -1;
  Index layer_ = -1;
  std::vector<std::pair<Port, Name>> presents_;
};

}  // namespace

bool can_lower(const Operation& operation) {
  if (const auto* linear = std::get_if<op::Linear>(&operation)) return linear->heads == 1;
  return !std::holds_alternative<op::SelectKeys>(operation) &&
         !std::holds_alternative<op::LatentAttention>(operation) && !std::holds_alternative<op::Router>(operation) &&
         !std::holds_alternative<op::Experts>(operation);
}

Lowering adapted_to(const GraphFacts& graph, Lowering lowering) {
  lowering.drops_padding = graph.drops_padding;
  if (graph.float_head && lowering.precisions.weights <= Precision::kInt8) lowering.precisions.head = Precision::kF16;
  return lowering;
}

Interface lower(const Graph& graph, const Lowering& lowering, const fs::path& path, ThreadPool& pool,
                Watcher& watcher) {
  return Lowerer(graph, lowering, path, pool, watcher).run();
}

}  // namespace gloam::onnx
