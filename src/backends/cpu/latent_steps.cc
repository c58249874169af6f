#include "backends/cpu/latent_steps.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "backends/cpu/attention_tasks.h"
#include "backends/cpu/selection.h"

namespace gloam::cpu {
namespace {

constexpr Index kScoresAtOnce = Index{1} << 21;
constexpr Index kScoredKeysPerTask = 8 * kBlockKeys;
constexpr Index kFewestHeadsPerTask = 8;

Index channels_of(const Graph& graph, const Node& node, int input) {
  return graph.values()[node.inputs[input]].channels;
}

BlockLayout layout_of(const Graph& graph, const Node& node, Precision precision) {
  precision = std::max(precision, Precision::kBf16);
  const Index size = channels_of(graph, node, 2);
  if (std::holds_alternative<op::SelectKeys>(node.operation)) return {precision, size, /*value_size=*/0};
  return fixed_where_faster(
      {precision, size + channels_of(graph, node, 3), size, std::get<op::LatentAttention>(node.operation).scale});
}

// What both steps share: a cache that each run appends to, whose newest rows are the ones with queries.
class CachingStep {
 protected:
  CachingStep(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool)
      : node_(&node), layout_(layout_of(graph, node, precision)), index_(index), pool_(&pool) {}

  int input(int index) const { return node_->inputs[index]; }
  int keys() const { return input(2); }

  KvPages& pages_of(const Frame& frame, Index sequence) const {
    return gloam::pages_of(frame.batch()[sequence], index_);
  }

  // Calls store(row, page, slot, thread) for each new key. Those of one page come in order, on one thread.
  template <class Store>
  void append_keys(const Frame& frame, const Store& store) const {
    for (Index sequence = 0; sequence < std::ssize(frame.batch()); ++sequence) {
      KvPages& pages = pages_of(frame, sequence);
      const Index held = frame.batch()[sequence].cache->length();
      pool_->extend(pages, held + frame.rows(keys(), sequence), layout_.page_of_rows_bytes());
      if (pages.keys == held) continue;
      frame.pool().run(ceil_div(pages.keys, kBlockKeys) - held / kBlockKeys, [&](Index task, int thread) {
        const Index page = held / kBlockKeys + task;
        for (Index key = std::max(held, page * kBlockKeys); key < std::min(pages.keys, (page + 1) * kBlockKeys); ++key)
          store(frame.first_row(keys(), sequence) + key - held, pages.pages[page], key % kBlockKeys, thread);
      });
    }
  }

  Index visible_keys(const Frame& frame, Index sequence, Index row) const {
    return pages_of(frame, sequence).keys - (frame.first_row(node_->output, sequence + 1) - 1 - row);
  }

  const Node* node_;
  BlockLayout layout_;

 private:
  Index index_;
  PagePool* pool_;
};

class SelectionStep : CachingStep {
 public:
  SelectionStep(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool)
      : CachingStep(graph, node, precision, index, pool), settings_(std::get<op::SelectKeys>(node.operation)) {}

  void operator()(Frame& frame) const {
    append_keys(frame, [&](Index row, std::byte* page, Index slot, int /*thread*/) {
      store_keys(layout_, frame.row(keys(), row), nullptr, 0, slot, 1, page);
    });
    frame.reserve_thread_scratch(frame.channels(input(1)) * layout_.query_bytes());
    const int output = node_->output;
    for (Index sequence = 0; sequence < std::ssize(frame.batch()); ++sequence) {
      std::vector<float>& latest = pages_of(frame, sequence).latest_selection;
      const Index end = frame.first_row(output, sequence + 1);
      Index row = frame.first_row(output, sequence);
      if (settings_.shared_between_drafts && frame.batch()[sequence].continues_draft && !latest.empty()) {
        for (; row < end; ++row) std::ranges::copy(latest, frame.row(output, row));
      }
      for (; row < end && visible_keys(frame, sequence, row) <= settings_.count; ++row)
        select_all(frame, sequence, row);
      const Index stride = round_up(pages_of(frame, sequence).keys, kScoredKeysPerTask);
      for (const Index step = ceil_div(kScoresAtOnce, std::max<Index>(stride, 1)); row < end; row += step) {
        select_by_score(frame, sequence, row, std::min(step, end - row), stride);
      }
      if (frame.rows(output, sequence) > 0) latest.assign(frame.row(output, end - 1), frame.row(output, end));
    }
  }

 private:
  void select_all(const Frame& frame, Index sequence, Index row) const {
    float* out = frame.row(node_->output, row);
    const Index visible = visible_keys(frame, sequence, row);
    std::iota(out, out + visible, 0.0F);
    std::fill(out + visible, out + settings_.count, -1.0F);
    out[settings_.count] = -std::numeric_limits<float>::infinity();
  }

  void select_by_score(Frame& frame, Index sequence, Index first, Index rows, Index stride) const {
    auto* scores = reinterpret_cast<float*>(frame.shared_scratch(rows * stride * 4));
    const Index parts = stride / kScoredKeysPerTask;
    frame.pool().run(rows * parts, [&](Index task, int thread) {
      const Index row = first + task % rows;
      const Index key = task / rows * kScoredKeysPerTask;
      const Index count = std::min(kScoredKeysPerTask, visible_keys(frame, sequence, row) - key);
      if (count <= 0) return;
      const std::span head_weights(frame.row(input(1), row), frame.row(input(1), row + 1));
      score_keys(layout_, frame.row(input(0), row), head_weights, &pages_of(frame, sequence).pages[key / kBlockKeys],
                 count, scores + (row - first) * stride + key, frame.thread_scratch(thread));
    });
    frame.pool().run(rows, [&](Index task, int /*thread*/) {
      float* out = frame.row(node_->output, first + task);
      const float* own = scores + task * stride;
      out[settings_.count] =
          select_best({own, own + visible_keys(frame, sequence, first + task)}, {out, out + settings_.count});
    });
  }

  op::SelectKeys settings_;
};

// A position's latent and rotated key lie together in one row, so that any of them can be gathered.
class LatentAttentionStep : CachingStep {
 public:
  LatentAttentionStep(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool)
      : CachingStep(graph, node, precision, index, pool), heads_(channels_of(graph, node, 0) / layout_.value_size) {}

  void operator()(Frame& frame) {
    frame.reserve_thread_scratch(query_bytes() + scratch_bytes(layout_));
    append_keys(frame, [&](Index row, std::byte* page, Index slot, int thread) {
      auto* joined = reinterpret_cast<float*>(frame.thread_scratch(thread));
      join(frame.row(keys(), row), frame.row(input(3), row), joined);
      store_key_row(layout_, joined, slot, page);
    });
    const AttentionWork work = list_parts(frame);
    run_attention(
        frame, layout_, work,
        [&](Index part, int thread, QueryList& queries) {
          return list_queries(frame, parts_[part], reinterpret_cast<float*>(frame.thread_scratch(thread)), queries);
        },
        [&](Index part, int thread, std::span<const Query> queries, SomeSpans only) {
          const Part& own = parts_[part];
          attend_gathered(layout_, queries, pages_of(frame, own.sequence).pages.data(), selection_of(frame, own.row),
                          frame.thread_scratch(thread) + query_bytes(), only);
        });
    if (work.parts > kMaxQueries) parts_ = std::vector<Part>();  // Or every layer would keep a prompt's list.
  }

 private:
  // Some heads of some rows.
  struct Part {
    Index sequence;
    Index row;
    Index rows;
    Index head;
    Index heads;
  };

  bool is_sparse() const { return node_->inputs.size() > 4; }
  const float* selection_of(const Frame& frame, Index row) const {
    return is_sparse() ? frame.row(input(4), row) : nullptr;
  }

  Index keys_of(const Frame& frame, Index sequence, Index row) const {
    const float* positions = selection_of(frame, row);
    if (positions == nullptr) return visible_keys(frame, sequence, row);
    return std::find(positions, positions + frame.channels(input(4)) - 1, -1.0F) - positions;
  }

  // Each part gathers the keys anew. So rows that see the same keys share one, and a row's heads are parted only when
  // there are threads to spare.
  AttentionWork list_parts(const Frame& frame) {
    const int output = node_->output;
    const Index threads = frame.pool().size();
    AttentionWork work{};
    for (Index sequence = 0; sequence < std::ssize(frame.batch()); ++sequence) {
      if (frame.rows(output, sequence) > 0)
        work.keys = std::max(work.keys, keys_of(frame, sequence, frame.first_row(output, sequence + 1) - 1));
    }
    const Index tasks = std::max<Index>(frame.rows(output) * ceil_div(work.keys, kSpanKeys), 1);
    const Index heads =
        std::min(heads_, std::clamp(ceil_div(heads_, ceil_div(threads, tasks)), kFewestHeadsPerTask, kMaxQueries));
    const Index rows = is_sparse() || tasks < kMaxQueries / heads * threads ? 1 : kMaxQueries / heads;
    parts_.clear();
    for (Index sequence = 0; sequence < std::ssize(frame.batch()); ++sequence) {
      const Index end = frame.first_row(output, sequence + 1);
      for (Index row = frame.first_row(output, sequence); row < end; row += rows) {
        for (Index head = 0; head < heads_; head += heads) {
          const Part& part =
              parts_.emplace_back(sequence, row, std::min(rows, end - row), head, std::min(heads, heads_ - head));
          work.queries = std::max(work.queries, part.rows * part.heads);
        }
      }
    }
    work.parts = std::ssize(parts_);
    return work;
  }

  Index rotated_size() const { return layout_.head_size - layout_.value_size; }
  Index query_bytes() const { return kMaxQueries * layout_.query_bytes(); }

  void join(const float* latent, const float* rotated, float* out) const {
    std::copy_n(rotated, rotated_size(), std::copy_n(latent, layout_.value_size, out));
  }

  std::span<const Query> list_queries(const Frame& frame, const Part& part, float* joined, QueryList& queries) const {
    auto* query = queries.data();
    for (Index row = part.row; row < part.row + part.rows; ++row) {
      const Index visible = keys_of(frame, part.sequence, row);
      for (Index head = part.head; head < part.head + part.heads; ++head, joined += layout_.head_size) {
        const Index channel = head * layout_.value_size;
        join(frame.row(input(0), row) + channel, frame.row(input(1), row) + head * rotated_size(), joined);
        *query++ = {joined, frame.row(node_->output, row) + channel, visible};
      }
    }
    return {queries.data(), query};
  }

  std::vector<Part> parts_;
  Index heads_;
};

}  // namespace

Index latent_cache_bytes(const Graph& graph, const Node& node, Precision precision) {
  return layout_of(graph, node, precision).page_of_rows_bytes() / kBlockKeys;
}

void invent_latent_keys(const Graph& graph, const Node& node, Precision precision, const KvPages& keys) {
  const BlockLayout layout = layout_of(graph, node, precision);
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the work is meant to be fixed.
  std::vector<float> key(layout.head_size);
  // The indexer's pages hold strips, for which random rows pass just as well.
  for (Index position = 0; position < std::ssize(keys.pages) * kBlockKeys; ++position) {
    std::ranges::generate(key, [&] { return static_cast<float>(random() % 2001) / 1000 - 1; });
    store_key_row(layout, key.data(), position % kBlockKeys, keys.pages[position / kBlockKeys]);
  }
}

Step latent_step(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool) {
  if (std::holds_alternative<op::SelectKeys>(node.operation)) return SelectionStep(graph, node, precision, index, pool);
  return LatentAttentionStep(graph, node, precision, index, pool);
}

}  // namespace gloam::cpu
