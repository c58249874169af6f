#include "backends/vulkan/attention_steps.h"

#include <bit>
#include <cmath>

#include "base/error.h"

namespace gloam::vulkan {
namespace {

constexpr Index kMostQueries = 32;  // Of one workgroup.
// With fewer workgroups than this, as in decoding, the keys are cut into spans to make more.
constexpr Index kBusyGroups = 256;
constexpr Index kScoresAtOnce = Index{1} << 22;

// Which keys a row sees, in the order of shaders/attention.comp.
enum class Sight : std::uint8_t { kAll, kCausal, kCounted, kSelected };

// What the steps share: each run appends its keys to the pages.
class CachingStep {
 protected:
  CachingStep(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool)
      : node_(&node), layout_(graph, node, precision), index_(index), pool_(&pool) {
    if (const auto* attention = std::get_if<op::Attention>(&node.operation)) mode_ = attention->cache;
  }

  int input(std::size_t index) const { return index < node_->inputs.size() ? node_->inputs[index] : -1; }
  Index keys_of(Index sequence) const { return table_[sequence] & 0xFFFFFFFF; }

  // Returns the page table, as shaders/pages.glsl reads it.
  Region append_keys(Frame& frame) {
    if (mode_ == CacheMode::kNone) passing_.resize(std::max(std::ssize(passing_), frame.sequences()));
    table_.assign(frame.sequences(), 0);
    for (Index sequence = 0; sequence < frame.sequences(); ++sequence) {
      KvPages& pages = mode_ == CacheMode::kNone ? passing_[sequence] : pages_of(frame.batch()[sequence], index_);
      pool_->append(pages, mode_, frame.batch()[sequence], frame.rows(layout_.first, sequence),
                    kBlockKeys * layout_.position_bytes());
      if (pages.keys == 0 && frame.rows(node_->output, sequence) > 0) fail("there are no rows to attend to");
      table_[sequence] = std::ssize(table_) << 32 | pages.keys;
      for (std::byte* page : pages.pages) table_.push_back(std::bit_cast<Index>(page));
    }
    for (KvPages& passing : passing_) pool_->give_back(passing.page_bytes, passing.pages);

    Stream& stream = frame.stream();
    Region table = stream.stage(table_.data(), 8 * std::ssize(table_));
    const Index rows = frame.rows(layout_.first);
    stream.barrier();
    stream.dispatch({.kernel = {Shader::kStoreKeys, {layout_.is_f32, layout_.quads()}},
                     .inputs = {frame.layout(), table, frame.of(layout_.first), frame.of(layout_.second)},
                     .constants = {rows, frame.space(layout_.first), layout_.heads, layout_.size, layout_.second_size,
                                   layout_.second_at},
                     .groups = ceil_div(rows * layout_.heads * layout_.quads(), kThreads)});
    stream.barrier();
    return table;
  }

  const Node* node_;
  KeyLayout layout_;
  CacheMode mode_ = CacheMode::kCausal;

 private:
  Index index_;
  PagePool* pool_;
  std::vector<Index> table_;
  // They stand in for the cache of attention that has none. No other step takes a page before this one has read them.
  std::vector<KvPages> passing_;
};

class AttentionStep : CachingStep {
 public:
  AttentionStep(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool)
      : CachingStep(graph, node, precision, index, pool),
        latent_(std::get_if<op::LatentAttention>(&node.operation)),
        heads_(graph.values()[node.output].channels / layout_.size),
        sharing_(heads_ / layout_.heads) {
    if (layout_.size > 4 * kThreads)
      fail("a GPU takes heads of at most {} channels, not {}", 4 * kThreads, layout_.size);
  }

  void operator()(Frame& frame) {
    const Region table = append_keys(frame);
    const int y = node_->output;
    const Sight sight = this->sight();
    const Index selection_channels = sight == Sight::kSelected ? frame.channels(input(4)) : 0;
    const auto seen_by = [&](Index sequence) {
      return sight == Sight::kSelected ? std::min(keys_of(sequence), selection_channels - 1) : keys_of(sequence);
    };
    Index most_rows = 0;
    Index most_keys = 1;
    for (Index sequence = 0; sequence < frame.sequences(); ++sequence) {
      most_rows = std::max(most_rows, frame.rows(y, sequence));
      most_keys = std::max(most_keys, seen_by(sequence));
    }
    if (most_rows == 0) return;

    const Index queries = queries_per_group(frame, sight == Sight::kSelected ? sharing_ : most_rows * sharing_);
    const Index row_stride = sight == Sight::kSelected ? round_up(sharing_, queries) : sharing_;
    const Index tiles = ceil_div(most_rows * row_stride, queries);
    const Index groups = frame.sequences() * layout_.heads * tiles;
    const Index most_spans = ceil_div(kBusyGroups, groups);
    const Index span_keys = round_up(ceil_div(most_keys, most_spans), kThreads);
    const Index spans = ceil_div(most_keys, span_keys);
    const Index part_bytes = 4 * frame.rows(y) * heads_ * (layout_.size + 2);
    // The room is for the most spans, so that it does not grow with the context.
    const Region output =
        spans == 1 ? frame.of(y) : frame.scratch(0, most_spans * part_bytes).part(0, spans * part_bytes);
    Index entries_read = 0;
    for (Index sequence = 0; sequence < frame.sequences(); ++sequence)
      entries_read += layout_.heads * ceil_div(frame.rows(y, sequence) * row_stride, queries) * seen_by(sequence);

    const bool is_latent = latent_ != nullptr;
    frame.stream().dispatch(
        {.kernel = {Shader::kAttention,
                    {layout_.is_f32, layout_.quads(), queries, key_quads(), ceil_div(layout_.size, 4),
                     is_latent ? 0 : key_quads()}},
         .inputs = {frame.layout(), table, frame.of(input(0)), frame.of(is_latent ? input(1) : -1),
                    frame.of(is_latent ? -1 : input(3)), frame.of(input(4))},
         .output = output,
         .constants = {frame.space(y), layout_.heads, sharing_, row_stride, tiles, spans, span_keys, layout_.size,
                       is_latent ? layout_.second_size : 0, sight, selection_channels,
                       is_latent ? latent_->scale : 1 / std::sqrt(static_cast<float>(layout_.size))},
         .groups = groups * spans,
         .multiplications = entries_read * queries * (4 * key_quads() + layout_.size),
         .bytes_by_address = entries_read * layout_.entry_bytes()});
    if (spans == 1) return;
    const Index elements = frame.rows(y) * frame.channels(y);
    frame.stream().dispatch({.kernel = {Shader::kMergeSpans},
                             .inputs = {output},
                             .output = frame.of(y),
                             .constants = {elements, layout_.size, spans},
                             .groups = ceil_div(elements, kThreads)});
  }

 private:
  Index key_quads() const { return latent_ != nullptr ? layout_.quads() : ceil_div(layout_.size, 4); }

  Sight sight() const {
    if (latent_ != nullptr && input(4) >= 0) return Sight::kSelected;
    if (mode_ == CacheMode::kCausal) return Sight::kCausal;
    return input(3) >= 0 ? Sight::kCounted : Sight::kAll;
  }

  // As many as there are, if the shader's shared arrays then fit.
  Index queries_per_group(const Frame& frame, Index wanted) const {
    const Index limit = frame.stream().gpu().adapter().properties.limits.maxComputeSharedMemorySize;
    const Index bytes_per_query = 16 * key_quads() + 4 * (kThreads + kThreads / 4 + 3);
    const Index fitting = std::clamp<Index>((limit - 8 * kThreads - 64) / bytes_per_query, 1, kMostQueries);
    return std::min(std::bit_floor(static_cast<unsigned>(fitting)), std::bit_ceil(static_cast<unsigned>(wanted)));
  }

  const op::LatentAttention* latent_;
  Index heads_;
  Index sharing_;  // The query heads of each key head.
};

class SelectionStep : CachingStep {
 public:
  SelectionStep(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool)
      : CachingStep(graph, node, precision, index, pool), settings_(std::get<op::SelectKeys>(node.operation)) {}

  void operator()(Frame& frame) {
    const Region table = append_keys(frame);
    const int y = node_->output;
    for (Index sequence = 0; sequence < frame.sequences(); ++sequence) {
      const auto earlier = std::ranges::find(latest_caches_, frame.batch()[sequence].cache);
      if (!frame.batch()[sequence].continues_draft || earlier == latest_caches_.end()) {
        select(frame, table, sequence);
        continue;
      }
      for (Index row = frame.first_row(y, sequence); row < frame.first_row(y, sequence + 1); ++row)
        frame.stream().copy(latest_of(earlier - latest_caches_.begin()), frame.of(y, row, 1));
    }
    if (settings_.shared_between_drafts) keep_latest(frame);
  }

 private:
  Index row_bytes() const { return 4 * (settings_.count + 1); }
  Region latest_of(Index sequence) const { return latest_.part(sequence * row_bytes(), row_bytes()); }

  // A draft's tokens run straight after one another, so only the last run's selections are kept.
  void keep_latest(const Frame& frame) {
    latest_caches_.assign(frame.sequences(), nullptr);
    frame.stream().gpu().reserve(latest_, frame.sequences() * row_bytes());
    for (Index sequence = 0; sequence < frame.sequences(); ++sequence) {
      if (frame.rows(node_->output, sequence) == 0) continue;
      latest_caches_[sequence] = frame.batch()[sequence].cache;
      frame.stream().copy(frame.of(node_->output, frame.first_row(node_->output, sequence + 1) - 1, 1),
                          latest_of(sequence));
    }
  }

  void select(Frame& frame, const Region& table, Index sequence) const {
    const int y = node_->output;
    const Index heads = frame.channels(input(1));
    const Index end = frame.first_row(y, sequence + 1);
    const Index stride = round_up(std::max<Index>(keys_of(sequence), 1), kThreads);
    const Index step = ceil_div(kScoresAtOnce, stride);
    for (Index first = frame.first_row(y, sequence); first < end; first += step) {
      const Index rows = std::min(step, end - first);
      const Index first_visible = keys_of(sequence) + 1 - (end - first);
      Region scores;
      if (first_visible + rows - 1 > settings_.count) {
        scores = frame.scratch(0, std::bit_ceil(static_cast<unsigned>(4 * rows * stride))).part(0, 4 * rows * stride);
        frame.stream().dispatch({.kernel = {Shader::kScoreKeys, {layout_.is_f32, layout_.quads()}},
                                 .inputs = {Region(), table, frame.of(input(0)), frame.of(input(1))},
                                 .output = scores,
                                 .constants = {sequence, first, first_visible, stride, heads, layout_.size},
                                 .groups = rows * stride / kThreads,
                                 .multiplications = rows * stride * heads * layout_.size,
                                 .bytes_by_address = rows * keys_of(sequence) * layout_.entry_bytes()});
      }
      frame.stream().dispatch({.kernel = {Shader::kSelectKeys},
                               .inputs = {scores},
                               .output = frame.of(y),
                               .constants = {first, first_visible, stride, settings_.count},
                               .groups = rows});
    }
  }

  op::SelectKeys settings_;
  std::vector<const KvCache*> latest_caches_;
  Region latest_;
};

}  // namespace

bool keeps_keys(const Node& node) {
  return std::holds_alternative<op::Attention>(node.operation) ||
         std::holds_alternative<op::LatentAttention>(node.operation) ||
         std::holds_alternative<op::SelectKeys>(node.operation);
}

KeyLayout::KeyLayout(const Graph& graph, const Node& node, Precision precision) : is_f32(precision == Precision::kF32) {
  if (const auto* attention = std::get_if<op::Attention>(&node.operation)) {
    first = node.inputs[1];
    second = node.inputs[2];
    size = second_size = attention->head_size;
    heads = graph.values()[first].channels / size;
    second_at = round_up(size, 4);
    return;
  }
  first = node.inputs[2];
  size = second_at = graph.values()[first].channels;
  if (std::holds_alternative<op::SelectKeys>(node.operation)) return;
  second = node.inputs[3];
  second_size = graph.values()[second].channels;
}

Step attention_step(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool) {
  if (std::holds_alternative<op::SelectKeys>(node.operation)) return SelectionStep(graph, node, precision, index, pool);
  return AttentionStep(graph, node, precision, index, pool);
}

}  // namespace gloam::vulkan
