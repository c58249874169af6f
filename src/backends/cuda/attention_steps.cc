#include <cmath>

#include "backends/cuda/steps.h"
#include "base/error.h"

namespace gloam::cuda {
namespace {

constexpr Index kScoresAtOnce = Index{1} << 24;
constexpr Index kMostScoredRows = 32768;  // A grid's second extent is limited.

int optional_input(const Node& node, std::size_t index) { return index < node.inputs.size() ? node.inputs[index] : -1; }

void expect_size_fits(std::string_view operation, Index size, Index rotated_size) {
  if (size <= kLargestOddValue || (size <= kLargestValue && size % 8 == 0 && rotated_size % 8 == 0)) return;
  fail("the cuda device does not have the operation {} for heads of {} channels; use --device cpu", operation, size);
}

template <class Measure>
int most_of_a_sequence(const Frame& frame, int value, const Measure& measure) {
  int most = 0;
  for (Index sequence = 0; sequence < std::ssize(frame.batch()); ++sequence)
    most = std::max(most, measure(frame.span(value, sequence)));
  return most;
}

Step make_step(const Node& node, const op::Attention& attention) {
  expect_size_fits("Attention", attention.head_size, 0);
  return [&node, &attention](Frame& frame) {
    const auto size = static_cast<int>(attention.head_size);
    const Tensor queries = frame.tensor(node.inputs[0]);
    const Tensor keys = frame.tensor(node.inputs[1]);
    frame.launch(kernel::Attention{
        .out = frame.tensor(node.output),
        .queries = queries,
        .keys = keys,
        .values = frame.tensor(node.inputs[2]),
        .visible = frame.tensor(optional_input(node, 3)),
        .heads = queries.channels / size,
        .key_heads = keys.channels / size,
        .most_queries = most_of_a_sequence(frame, node.output, [](const Span& span) { return span.count; }),
        .scale = 1 / std::sqrt(static_cast<float>(size)),
        .causal = attention.cache == KeyCache::kCausal});
  };
}

Step make_step(const Plan& plan, const Node& node, const op::LatentAttention& attention) {
  expect_size_fits("LatentAttention", plan.values[node.inputs[2]].channels, plan.values[node.inputs[3]].channels);
  return [&node, &attention](Frame& frame) {
    const Tensor queries = frame.tensor(node.inputs[0]);
    const Tensor latents = frame.tensor(node.inputs[2]);
    frame.launch(kernel::Attention{.out = frame.tensor(node.output),
                                   .queries = queries,
                                   .keys = latents,
                                   .values = latents,
                                   .rotated_queries = frame.tensor(node.inputs[1]),
                                   .rotated_keys = frame.tensor(node.inputs[3]),
                                   .selection = frame.tensor(optional_input(node, 4)),
                                   .heads = queries.channels / latents.channels,
                                   .key_heads = 1,
                                   .scale = attention.scale,
                                   .causal = true});
  };
}

// A row that continues a draft takes its sequence's latest selection.
void share_selections(Frame& frame, int value) {
  const Tensor out = frame.tensor(value);
  const Index bytes = Index{out.channels} * 4;
  for (Index sequence = 0; sequence < out.sequences; ++sequence) {
    const Span& span = frame.span(value, sequence);
    Buffer& latest = frame.cache(sequence)->latest_selection(value);
    if (frame.batch()[sequence].continues_draft && latest.data() != nullptr) {
      for (Index row = span.first; row < span.first + span.count; ++row)
        frame.device().copy(out.data + row * bytes, latest.data(), bytes);
    } else if (span.count > 0) {
      latest.reserve(bytes);
      frame.device().copy(latest.data(), out.data + (span.first + span.count - 1) * bytes, bytes);
    }
  }
}

Step make_step(const Node& node, const op::SelectKeys& settings) {
  return [&node, &settings](Frame& frame) {
    kernel::SelectKeys selection{.out = frame.tensor(node.output),
                                 .queries = frame.tensor(node.inputs[0]),
                                 .head_weights = frame.tensor(node.inputs[1]),
                                 .keys = frame.tensor(node.inputs[2]),
                                 .most_keys = most_of_a_sequence(
                                     frame, node.inputs[2], [](const Span& span) { return span.held + span.count; })};
    const int rows = selection.out.rows;
    for (; selection.first_row < rows; selection.first_row += selection.rows) {
      selection.rows = static_cast<int>(
          std::min<Index>({rows - selection.first_row, ceil_div(kScoresAtOnce, selection.most_keys), kMostScoredRows}));
      selection.scores = reinterpret_cast<float*>(frame.scratch(kScoresAtOnce * 4 + Index{selection.most_keys} * 4));
      frame.launch(selection);
    }
    if (settings.shared_between_drafts) share_selections(frame, node.output);
  };
}

}  // namespace

Step attention_step(const Plan& plan, const Node& node) {
  if (const auto* attention = std::get_if<op::Attention>(&node.operation)) return make_step(node, *attention);
  if (const auto* selection = std::get_if<op::SelectKeys>(&node.operation)) return make_step(node, *selection);
  return make_step(plan, node, std::get<op::LatentAttention>(node.operation));
}

}  // namespace gloam::cuda
