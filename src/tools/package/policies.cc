#include "tools/package/policies.h"

#include <fmt/format.h>

#include <functional>

#include "onnx/lowering.h"

namespace gloam {
namespace {

using onnx::Builder;
using onnx::Name;
using onnx::Port;
using onnx::Type;

Port per_request(Name name, Type type) { return {std::move(name), type, {"batch"}}; }

// The first dimension of `port` is the batch, and its other symbolic one is 0.
Name empty_like(Builder& b, const Port& port, const Name& batch) {
  std::vector<Name> shape;
  for (const onnx::Extent& extent : port.shape) {
    const Index* size = std::get_if<Index>(&extent);
    shape.push_back(extent == onnx::Extent("batch") ? batch : b.integers({size != nullptr ? *size : 0}));
  }
  return b.filled(b.op("Concat", shape, {{"axis", 0}}), 0, port.type);
}

// Everything that the loop starts from. The prompts of a batch have one length.
void start(Builder& b, const Components& model) {
  const Name ids = b.input({"input_ids", Type::kI64, {"batch", "sequence"}});
  const Name limit = b.input({"max_tokens", Type::kI64, {1}});
  const Name shape = b.op("Shape", {ids});
  const Name batch = b.extent(ids, 0);
  b.output({"attention_mask", Type::kI64, {"batch", "sequence"}}, b.filled(shape, 1, Type::kI64));
  b.output({"position_ids", Type::kI64, {"batch", "sequence"}},
           b.op("Expand", {b.count_up_to(b.extent(ids, 1)), shape}));
  b.output(per_request("active", Type::kBool), b.filled(batch, 1, Type::kBool));
  b.output(per_request("done", Type::kBool), b.filled(batch, 0, Type::kBool));
  b.output(per_request("accepted_len", Type::kI64), b.filled(batch, 0, Type::kI64));
  b.output(per_request("row_limits", Type::kI64), b.op("Expand", {limit, batch}));
  const auto output_empty = [&](const char* name, Port port) {
    port.name = name;
    b.output(port, empty_like(b, port, batch));
  };
  output_empty("empty_cache", *model.at("decoder").interface.input(fmt::format("{}0.key", onnx::kPast)));
  if (model.contains("embedding")) output_empty("no_audio", *model.at("embedding").interface.input("audio_features"));
}

void last_logits(Builder& b, const Components& model) {
  const Port& logits = *model.at("decoder").interface.output("logits");
  b.output({"last", Type::kF32, {"batch", logits.shape[2]}},
           b.cast(b.op("Gather", {b.input(logits), b.integer(-1)}, {{"axis", 1}}), Type::kF32));
}

// A number in [0, 1) for each seed. ONNX's own random operators take their seed when the graph is written.
Name uniform(Builder& b, const Name& seed, const Name& iteration) {
  constexpr Index kPrime = 2'147'483'647;  // Squares below it fit 63 bits.
  Name x = b.op("Mod", {seed, b.integer(kPrime)});
  for (const Index offset : {1'103'515'245, 1'664'525'013, 916'132'831}) {
    x = b.op("Mod", {b.op("Add", {b.op("Add", {x, iteration}), b.integer(offset)}), b.integer(kPrime)});
    x = b.op("Mod", {b.op("Mul", {x, x}), b.integer(kPrime)});
  }
  constexpr Index kSteps = 1 << 24;  // A float holds each exactly.
  return b.op("Div", {b.cast(b.op("Mod", {x, b.integer(kSteps)}), Type::kF32), b.floats({kSteps})});
}

// Temperature, then top-k, then top-p. A temperature of 0 is greedy, and a top-k of 0 is no limit.
void sampler(Builder& b, const Components& model) {
  const onnx::Extent vocabulary = model.at("decoder").interface.output("logits")->shape[2];
  const Name logits = b.input({"logits", Type::kF32, {"batch", vocabulary}});
  const auto setting = [&](const char* name, Type type) { return b.unsqueeze(b.input(per_request(name, type)), {1}); };
  const Name temperature = setting("temperature", Type::kF32);
  const Name top_k = setting("top_k", Type::kI64);
  const Name top_p = setting("top_p", Type::kF32);
  const Name seed = setting("seed", Type::kI64);
  const Name draw = uniform(b, seed, b.input({"iteration", Type::kI64, {1}}));

  const auto total = [&](const Name& weights) { return b.op("ReduceSum", {weights, b.integers({1})}); };
  const auto sums_before = [&](const Name& weights) {
    return b.op("CumSum", {weights, b.integer(1)}, {{"exclusive", 1}});
  };
  const auto only = [&](const Name& weights, const Name& kept) {
    return b.op("Mul", {weights, b.cast(kept, Type::kF32)});
  };
  const std::vector<Name> ranked = b.op_with_outputs(2, "TopK", {logits, b.extent(logits, 1)});
  const Name ranks = b.count_up_to(b.extent(logits, 1));
  Name weights = b.op("Softmax", {b.op("Div", {ranked[0], b.op("Max", {temperature, b.floats({1e-6F})})})});
  weights = only(weights, b.op("Or", {b.op("Less", {ranks, top_k}), b.op("LessOrEqual", {top_k, b.integer(0)})}));
  weights = only(weights, b.op("Less", {sums_before(weights), b.op("Mul", {top_p, total(weights)})}));
  // The last rank with some weight that starts before the draw, or else the first.
  const Name reached = b.op("And", {b.op("Less", {sums_before(weights), b.op("Mul", {draw, total(weights)})}),
                                    b.op("Greater", {b.op("Mul", {weights, temperature}), b.floats({0})})});
  const Name rank = b.op("ReduceMax", {b.op("Mul", {ranks, b.cast(reached, Type::kI64)}), b.integers({1})});
  const Name token = b.op("GatherElements", {ranked[1], rank}, {{"axis", 1}});
  b.output({"input_ids", Type::kI64, {"batch", 1}}, token);
  b.output(per_request("token", Type::kI64), b.op("Squeeze", {token, b.integers({1})}));
}

// The ports are those of the contract onnx-genai.termination-predicate, version 2.
void termination(Builder& b, const Components& /*model*/) {
  const Name tokens = b.input(per_request("tokens", Type::kI64));
  const Name eos_ids = b.input({"eos_ids", Type::kI64, {"batch", "num_eos"}});
  const Name eos_lengths = b.input(per_request("eos_lengths", Type::kI64));
  const Name iteration = b.input({"iteration", Type::kI64, {1}});
  const Name limits = b.input(per_request("max_iterations", Type::kI64));
  const Name active = b.input(per_request("active", Type::kBool));

  const auto any = [&](const Name& flags, Index axis) {
    const Name count =
        b.op("ReduceSum", {b.cast(flags, Type::kI64), b.integers({axis})}, {{"keepdims", axis == 0 ? 1 : 0}});
    return b.op("Greater", {count, b.integer(0)});
  };
  const Name listed = b.op("Less", {b.count_up_to(b.extent(eos_ids, 1)), b.unsqueeze(eos_lengths, {1})});
  const Name ended = any(b.op("And", {listed, b.op("Equal", {eos_ids, b.unsqueeze(tokens, {1})})}), 1);
  const Name has_room = b.op("Less", {b.op("Add", {iteration, b.integer(1)}), limits});
  const Name next_active = b.op("And", {active, b.op("And", {b.op("Not", {ended}), has_room})});
  b.output(per_request("done", Type::kBool), b.op("Not", {next_active}));
  b.output(per_request("next_active", Type::kBool), next_active);
  b.output({"continue", Type::kBool, {1}}, any(next_active, 0));
}

// The mask and the position of one more token.
void advance(Builder& b, const Components& /*model*/) {
  const Name mask = b.input({"attention_mask", Type::kI64, {"batch", "past_sequence"}});
  const Name active = b.input(per_request("active", Type::kBool));
  const Name positions = b.op("ReduceSum", {mask, b.integers({1})});
  b.output({"next_mask", Type::kI64, {"batch", "total_sequence"}},
           b.op("Concat", {mask, b.filled(b.op("Shape", {positions}), 1, Type::kI64)}, {{"axis", 1}}));
  b.output({"position_ids", Type::kI64, {"batch", 1}}, positions);
  b.output(per_request("accepted_len", Type::kI64), b.cast(active, Type::kI64));
}

}  // namespace

void add_policies(const fs::path& package, Components& components) {
  for (const auto& [name, record] : {std::pair("start", &start),
                                     {"last_logits", &last_logits},
                                     {"sampler", &sampler},
                                     {"termination", &termination},
                                     {"advance", &advance}}) {
    const fs::path file = fmt::format("policies/{}.onnx", name);
    Builder builder(package / file, name);
    record(builder, components);
    components[name] = {file, builder.finish()};
  }
}

}  // namespace gloam
