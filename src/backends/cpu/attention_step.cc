#include "backends/cpu/attention_step.h"

#include "backends/cpu/attention_tasks.h"
#include "base/error.h"

namespace gloam::cpu {
namespace {

class AttentionStep {
 public:
  AttentionStep(const Node& node, Precision precision, Index index, PagePool& pool)
      : queries_(node.inputs[0]),
        keys_(node.inputs[1]),
        values_(node.inputs[2]),
        visible_(node.inputs.size() > 3 ? node.inputs[3] : -1),
        output_(node.output),
        kind_(std::get<op::Attention>(node.operation).cache),
        layout_(block_layout(std::get<op::Attention>(node.operation), precision)),
        index_(index),
        pool_(&pool) {}

  void operator()(Frame& frame) {
    const Index sequences = std::ssize(frame.batch());
    if (kind_ == CacheMode::kNone && std::ssize(passing_) < sequences) passing_.resize(sequences);
    stores_.clear();
    reads_.clear();
    for (Index sequence = 0; sequence < sequences; ++sequence) plan_sequence(frame, sequence);

    frame.reserve_thread_scratch(scratch_bytes(layout_));
    const auto store = [&](Index task, int /*thread*/) { store_part(frame, stores_[task]); };
    if (frame.rows(keys_) < kKeysWorthSharing) {
      for (Index task = 0; task < std::ssize(stores_); ++task) store(task, 0);
    } else {
      frame.pool().run(std::ssize(stores_), store);
    }
    AttentionWork work{.parts = std::ssize(reads_)};
    for (const Part& part : reads_) {
      work.queries = std::max(work.queries, part.count);
      work.keys = std::max(work.keys, part.pages->keys);
    }
    run_attention(
        frame, layout_, work,
        [&](Index part, int /*thread*/, QueryList& queries) { return list_queries(frame, reads_[part], queries); },
        [&](Index part, int thread, std::span<const Query> queries, SomeSpans only) {
          attend(layout_, queries, reads_[part].pages->pages.data(), reads_[part].head * layout_.block_bytes(),
                 frame.thread_scratch(thread), only);
        });
    for (KvPages& passing : passing_) pool_->give_back(passing.page_bytes, passing.pages);
  }

 private:
  static constexpr Index kKeysWorthSharing = 8;

  // Some keys, or some queries, of one key head of one sequence.
  struct Part {
    KvPages* pages;
    Index sequence;
    Index head;
    Index first;
    Index count;
  };

  Index key_heads(const Frame& frame) const { return frame.channels(keys_) / layout_.head_size; }
  Index heads_per_key_head(const Frame& frame) const { return frame.channels(queries_) / frame.channels(keys_); }

  // Makes room for the sequence's new keys, and lists its tasks.
  void plan_sequence(const Frame& frame, Index sequence) {
    KvPages& pages = kind_ == CacheMode::kNone ? passing_[sequence] : pages_of(frame.batch()[sequence], index_);
    const Index new_keys = frame.rows(keys_, sequence);
    const Index queries = frame.rows(queries_, sequence) * heads_per_key_head(frame);
    pool_->append(pages, kind_, frame.batch()[sequence], new_keys, key_heads(frame) * layout_.block_bytes());
    const Index old_keys = pages.keys - new_keys;
    if (pages.keys == 0 && queries > 0) fail("there are no rows to attend to");

    for (Index head = 0; head < key_heads(frame); ++head) {
      for (Index key = old_keys; key < pages.keys; key += stores_.back().count) {
        stores_.push_back({&pages, sequence, head, key, std::min(kBlockKeys - key % kBlockKeys, pages.keys - key)});
      }
      for (Index query = 0; query < queries; query += kMaxQueries) {
        reads_.push_back({&pages, sequence, head, query, std::min(kMaxQueries, queries - query)});
      }
    }
  }

  void store_part(const Frame& frame, const Part& part) const {
    const Index row = frame.first_row(keys_, part.sequence + 1) - (part.pages->keys - part.first);
    const Index channel = part.head * layout_.head_size;
    std::byte* block = part.pages->pages[part.first / kBlockKeys] + part.head * layout_.block_bytes();
    store_keys(layout_, frame.row(keys_, row) + channel, frame.row(values_, row) + channel, frame.channels(keys_),
               part.first % kBlockKeys, part.count, block);
  }

  // The heads that share a key head count as so many more queries, so even one token fills a tile.
  std::span<const Query> list_queries(const Frame& frame, const Part& part, QueryList& queries) const {
    const Index sharing = heads_per_key_head(frame);
    const Index last_row = frame.first_row(queries_, part.sequence + 1) - 1;
    for (Index i = 0; i < part.count; ++i) {
      const Index row = frame.first_row(queries_, part.sequence) + (part.first + i) / sharing;
      const Index channel = (part.head * sharing + (part.first + i) % sharing) * layout_.head_size;
      Index visible = part.pages->keys - (kind_ == CacheMode::kCausal ? last_row - row : 0);
      if (visible_ >= 0) visible = std::clamp<Index>(*frame.row<TokenId>(visible_, row), 1, visible);
      queries[i] = {frame.row(queries_, row) + channel, frame.row(output_, row) + channel, visible};
    }
    if (visible_ >= 0) std::ranges::sort(std::span(queries).first(part.count), {}, &Query::visible);
    return std::span(queries).first(part.count);
  }

  int queries_;
  int keys_;
  int values_;
  int visible_;  // -1 if absent.
  int output_;
  CacheMode kind_;
  BlockLayout layout_;
  Index index_;
  PagePool* pool_;
  std::vector<KvPages> passing_;  // Stands in for the cache of attention that has none.
  std::vector<Part> stores_;
  std::vector<Part> reads_;
};

}  // namespace

BlockLayout block_layout(const op::Attention& attention, Precision precision) {
  const BlockLayout layout{.precision = std::max(precision, Precision::kBf16),
                           .head_size = attention.head_size,
                           .has_spans = attention.cache != CacheMode::kNone};
  // One scale for all of a key's channels suits an encoder, whereas a decoder's keys can have a few that dwarf the
  // rest. A model that asks for floats keeps them.
  return attention.cache == CacheMode::kNone && precision <= Precision::kInt8 ? int8_where_faster(layout) : layout;
}

Step attention_step(const Node& node, Precision precision, Index index, PagePool& pool) {
  return AttentionStep(node, precision, index, pool);
}

}  // namespace gloam::cpu
