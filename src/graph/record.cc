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

int derived_space(Value x, Index divisor, Index slack) {
  if (divisor == 1) return x.info().space;
  const std::string name = fmt::format("({} + {}) / {}", space_name(x), slack, divisor);
  return x.graph->add_space({name, RowSpace::Kind::kDerived, x.info().space, divisor, slack});
}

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
  expect_columns(norm.gain, x.channels());
  if (norm.bias) expect_columns(norm.bias, x.channels());
  return record(std::move(norm), {x}, x.channels());
}

}  // namespace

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

Value conv(Value x, Weight weight, Weight bias, Index stride, Precision least_precision) {
  const Index taps = (weight.columns / x.channels()) | 1;
  const Index outputs = weight.rows;
  op::Conv operation{checked_linear(taps * x.channels(), {std::move(weight), std::move(bias), least_precision}), taps,
                     stride};
  return x.graph->add_node(std::move(operation), {x}, derived_space(x, stride, stride - 1), outputs);
}

Value layer_norm(Value x, Weight gain, Weight bias, float epsilon) {
  return record_norm(x, {std::move(gain), std::move(bias), epsilon, /*centred=*/true});
}

Value rms_norm(Value x, Weight gain, float epsilon) {
  return record_norm(x, {std::move(gain), {}, epsilon, /*centred=*/false});
}

Value rotary_angles(Value x, std::vector<float> frequencies) {
  const Index channels = 2 * std::ssize(frequencies);
  return record(op::RotaryAngles{std::move(frequencies)}, {x}, channels);
}

Value rope(Value x, Value angles, Index head_size, Pairing pairing) {
  expect_fit(same_rows(x, angles) && x.channels() % head_size == 0 && angles.channels() <= head_size, "rope", x,
             angles);
  return record(op::Rope{head_size, pairing}, {x, angles}, x.channels());
}

Value attention(Value queries, Value keys, Value values, Index head_size, KeyCache cache) {
  expect_fit(same_shape(keys, values), "attention", keys, values);
  const bool heads_fit = keys.channels() % head_size == 0 && queries.channels() % keys.channels() == 0;
  expect_fit(heads_fit && same_rows(queries, keys) != (cache == KeyCache::kWriteOnce), "attention", queries, keys);
  return record(op::Attention{head_size, cache}, {queries, keys, values}, queries.channels());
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

Value route(Value logits, op::Route operation) {
  expect_columns(operation.bias, logits.channels());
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

Value operator+(Value a, Value b) {
  expect_fit(same_shape(a, b), "add", a, b);
  return record(op::Add{}, {a, b}, a.channels());
}

Value operator*(Value a, Value b) {
  expect_fit(same_shape(a, b), "multiply", a, b);
  return record(op::Multiply{}, {a, b}, a.channels());
}

Value fold(Value x, Index factor) {
  return x.graph->add_node(op::Fold{factor}, {x}, derived_space(x, factor, 0), x.channels() * factor);
}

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
