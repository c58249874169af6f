#include "graph/record.h"

#include "base/error.h"

namespace gloam {
namespace {

// Records an operation whose result has the rows of its first input.
Value record(Operation operation, std::initializer_list<Value> inputs, Index channels) {
  const Value first = *inputs.begin();
  return first.graph->add_node(std::move(operation), inputs, first.info().space, channels);
}

const std::string& space_name(Value x) { return x.graph->spaces()[x.info().space].name; }

std::string describe(Value x) {
  return fmt::format("{} [{}, {}]", x.info().name.empty() ? "a value" : x.info().name, space_name(x), x.channels());
}

void expect_type(Value x, ValueType type) {
  if (x.info().type != type) fail("{} should hold {}", describe(x), type == ValueType::kFloat ? "floats" : "integers");
}

void expect_columns(const Weight& weight, Index columns) {
  if (weight.columns != columns)
    fail("the tensor {} has {} columns where {} are needed", weight.name, weight.columns, columns);
}

void expect_fit(bool fits, std::string_view operation, Value a, Value b) {
  if (!fits) fail("{} cannot combine {} with {}", operation, describe(a), describe(b));
}

bool same_rows(Value a, Value b) { return a.info().space == b.info().space; }
bool same_shape(Value a, Value b) { return same_rows(a, b) && a.channels() == b.channels(); }

bool is_vector_for(Value x, Value vector) { return x.graph->is_vector(vector.id) && x.channels() == vector.channels(); }

bool has_rows_of(Value queries, Value keys) {
  const RowSpace& space = queries.graph->spaces()[queries.info().space];
  return same_rows(queries, keys) || (space.kind == RowSpace::Kind::kChosen && space.parent == keys.info().space);
}

op::Linear checked_linear(Index inputs, op::Linear linear) {
  expect_columns(linear.weight, inputs / linear.heads);
  if (linear.bias) expect_columns(linear.bias, linear.weight.rows);
  return linear;
}

Value record_norm(Value x, op::Norm norm) {
  if (x.channels() % norm.gain.columns != 0) expect_columns(norm.gain, x.channels());
  if (norm.bias) expect_columns(norm.bias, norm.gain.columns);
  return record(std::move(norm), {x}, x.channels());
}

}  // namespace

int derived_space(Value x, Index multiplier, Index slack, Index divisor) {
  RowSpace space{"", RowSpace::Kind::kDerived, x.info().space, divisor, slack, multiplier};
  if (const RowSpace& inner = x.graph->spaces()[space.parent];
      inner.kind == RowSpace::Kind::kDerived && inner.divisor == 1) {
    space = {"",      RowSpace::Kind::kDerived,         inner.parent,
             divisor, multiplier * inner.slack + slack, multiplier * inner.multiplier};
  }
  if (space.multiplier % divisor == 0 && space.slack >= 0) {
    space = {"", RowSpace::Kind::kDerived, space.parent, 1, space.slack / divisor, space.multiplier / divisor};
  }
  if (space.multiplier == 1 && space.slack == 0 && space.divisor == 1) return space.parent;
  space.name = fmt::format("({} {} + {}) / {}", space.multiplier, x.graph->spaces()[space.parent].name, space.slack,
                           space.divisor);
  return x.graph->add_space(std::move(space));
}

Value embed(Value ids, Weight table) {
  expect_type(ids, ValueType::kInteger);
  const Index channels = table.columns;
  return record(op::Embed{std::move(table)}, {ids}, channels);
}

Value splice(Value x, Value ids, TokenId placeholder, Value rows) {
  expect_type(ids, ValueType::kInteger);
  expect_fit(same_rows(x, ids), "splice", x, ids);
  expect_fit(x.channels() == rows.channels(), "splice", x, rows);
  return record(op::Splice{placeholder}, {x, ids, rows}, x.channels());
}

Value add_positions(Value x, Weight table) {
  expect_columns(table, x.channels());
  return record(op::AddPositions{std::move(table)}, {x}, x.channels());
}

Value linear(Value x, Weight weight, Weight bias, Precision least_precision) {
  return linear(x, op::Linear{std::move(weight), std::move(bias), least_precision});
}

Value linear(Value x, op::Linear operation) {
  expect_type(x, ValueType::kFloat);
  const Index outputs = operation.weight.rows;
  return record(checked_linear(x.channels(), std::move(operation)), {x}, outputs);
}

Value conv(Value x, op::Conv operation) {
  operation.linear = checked_linear(operation.taps * x.channels(), std::move(operation.linear));
  const Index outputs = operation.linear.weight.rows;
  const Index span = operation.dilation * (operation.taps - 1) + 1;
  const int space = derived_space(x, 1, 2 * operation.padding - span + operation.stride, operation.stride);
  return x.graph->add_node(std::move(operation), {x}, space, outputs);
}

Value layer_norm(Value x, Weight gain, Weight bias, float epsilon) {
  return record_norm(x, {std::move(gain), std::move(bias), epsilon, /*centred=*/true});
}

Value rms_norm(Value x, Weight gain, float epsilon) {
  return record_norm(x, {std::move(gain), {}, epsilon, /*centred=*/false});
}

Value modulated_norm(Value x, Value scale, Value shift, float epsilon) {
  expect_fit(is_vector_for(x, scale) && same_shape(scale, shift), "modulation", x, scale);
  return record(op::Norm{{}, {}, epsilon, /*centred=*/true}, {x, scale, shift}, x.channels());
}

Value response_norm(Value x, op::ResponseNorm operation) {
  expect_columns(operation.gain, x.channels());
  expect_columns(operation.bias, x.channels());
  return record(std::move(operation), {x}, x.channels());
}

Value rotary_angles(Value x, std::vector<float> frequencies, float magnitude) {
  const Index channels = 2 * std::ssize(frequencies);
  return record(op::RotaryAngles{std::move(frequencies), magnitude}, {x}, channels);
}

Value rope(Value x, Value angles, Index head_size, Pairing pairing) {
  expect_fit(same_rows(x, angles) && x.channels() % head_size == 0 && angles.channels() <= head_size, "rope", x,
             angles);
  return record(op::Rope{head_size, pairing}, {x, angles}, x.channels());
}

Value attention(Value queries, Value keys, Value values, Index head_size, CacheMode cache, Value visible) {
  if (visible) {
    expect_type(visible, ValueType::kInteger);
    expect_fit(cache == CacheMode::kNone && same_rows(queries, visible), "attention", queries, visible);
  }
  expect_fit(same_shape(keys, values), "attention", keys, values);
  const bool heads_fit = keys.channels() % head_size == 0 && queries.channels() % keys.channels() == 0;
  expect_fit(heads_fit && same_rows(queries, keys) != (cache == CacheMode::kWriteOnce), "attention", queries, keys);
  return record(op::Attention{head_size, cache}, {queries, keys, values, visible}, queries.channels());
}

Value select_keys(Value queries, Value head_weights, Value keys, op::SelectKeys operation) {
  expect_fit(same_rows(queries, head_weights), "selection", queries, head_weights);
  expect_fit(has_rows_of(queries, keys) && queries.channels() == head_weights.channels() * keys.channels(), "selection",
             queries, keys);
  return record(operation, {queries, head_weights, keys}, operation.count + 1);
}

Value latent_attention(Value latent_queries, Value rotated_queries, Value latents, Value rotated_keys, Value selection,
                       float scale) {
  constexpr std::string_view kName = "latent attention";
  const Index heads = latent_queries.channels() / latents.channels();
  expect_fit(has_rows_of(latent_queries, latents) && latent_queries.channels() == heads * latents.channels(), kName,
             latent_queries, latents);
  expect_fit(same_rows(rotated_queries, latent_queries) && same_rows(rotated_keys, latents) &&
                 rotated_queries.channels() == heads * rotated_keys.channels(),
             kName, rotated_queries, rotated_keys);
  if (selection) expect_fit(same_rows(latent_queries, selection), kName, latent_queries, selection);
  return record(op::LatentAttention{scale}, {latent_queries, rotated_queries, latents, rotated_keys, selection},
                latent_queries.channels());
}

Value route(Value logits, op::Router operation) {
  if (operation.bias) expect_columns(operation.bias, logits.channels());
  const Index channels = 2 * operation.count;
  return record(std::move(operation), {logits}, channels);
}

Value routed_experts(Value x, Value routes, Value guess, op::Experts operation) {
  expect_fit(same_rows(x, routes) && (!guess || same_shape(routes, guess)), "experts", x, routes);
  return record(std::move(operation), {x, routes, guess}, x.channels());
}

Value concatenate(Value a, Value b) {
  expect_fit(same_rows(a, b), "concatenate", a, b);
  return record(op::Concatenate{}, {a, b}, a.channels() + b.channels());
}

Value activate(Value x, Activation function) { return record(op::Activate{function}, {x}, x.channels()); }

Value leaky_relu(Value x, float slope) { return record(op::Scale{1, slope}, {x}, x.channels()); }

Value snake(Value x, Weight alpha) {
  expect_columns(alpha, x.channels());
  return record(op::Snake{std::move(alpha)}, {x}, x.channels());
}

Value channels_of(Value x, Index first, Index count) {
  if (first + count > x.channels()) fail("{} has no channel {}", describe(x), first + count - 1);
  return record(op::Channels{first}, {x}, count);
}

Value operator*(Value x, float factor) { return record(op::Scale{factor, factor}, {x}, x.channels()); }

Value operator+(Value a, Value b) {
  expect_fit(same_shape(a, b), "add", a, b);
  return record(op::Add{}, {a, b}, a.channels());
}

Value operator*(Value a, Value b) {
  expect_fit(same_shape(a, b) || is_vector_for(a, b), "multiply", a, b);
  return record(op::Multiply{}, {a, b}, a.channels());
}

Value fold(Value x, Index factor) {
  return x.graph->add_node(op::Fold{factor}, {x}, derived_space(x, 1, 0, factor), x.channels() * factor);
}

Value unfold(Value x, Index factor) {
  if (x.channels() % factor != 0) fail("{} cannot be cut into {} rows", describe(x), factor);
  return x.graph->add_node(op::Unfold{factor}, {x}, derived_space(x, factor, 0), x.channels() / factor);
}

Value reflect_start(Value x) { return x.graph->add_node(op::Reflect{}, {x}, derived_space(x, 1, 1), x.channels()); }

Value chosen_rows(Value x) {
  if (x.graph->spaces()[x.info().space].kind == RowSpace::Kind::kChosen) return x;
  const int space = x.graph->add_space({"chosen " + space_name(x), RowSpace::Kind::kChosen, x.info().space});
  return x.graph->add_node(op::ChosenRows{}, {x}, space, x.channels());
}

Value named(Value x, std::string name) {
  x.graph->set_name(x, std::move(name));
  return x;
}

}  // namespace gloam
