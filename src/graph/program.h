// What a back end makes of a graph: something that runs batches of sequences.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/types.h"
#include "base/watcher.h"
#include "graph/feed.h"
#include "graph/logits.h"

namespace gloam {

// The keys and values that one sequence's attention has seen. It belongs to the program that made it and must not
// outlive it.
class KvCache {
 public:
  virtual ~KvCache() = default;

  // The rows of the graph's first input that have been run: the position of the next one.
  virtual Index length() const = 0;

  // Keeps at most the first `length` rows, so that a shared prefix need not be run again.
  virtual void trim(Index length) = 0;

  // Another cache, with at most the first `length` rows of this one. From there on, each goes its own way.
  virtual std::unique_ptr<KvCache> fork(Index length) const = 0;

  // A cache that can be kept on disk does that in blocks of so many rows. 0 if it cannot.
  virtual Index block_rows() const { return 0; }
  virtual std::string save_block(Index /*block*/) const { return ""; }
  // The cache must end where the block starts. It then has `rows` more.
  virtual void load_block(std::string_view /*saved*/, Index /*rows*/) {}
};

struct Sequence {
  std::array<Feed, 4> inputs;    // In the order of the graph's inputs.
  KvCache* cache = nullptr;      // Needed if the graph's attention keeps one.
  Index chosen_rows = 0;         // How many of the last rows reach the output of a graph that lets the caller choose.
  bool continues_draft = false;  // Its row follows a drafted token, not one that the model has seen.
};

struct Rows {
  std::span<float> values;
  Index channels = 1;

  Index count() const { return std::ssize(values) / channels; }
};

// Receives each named value, with the rows of the whole batch.
using Tracer = std::function<void(const std::string& name, std::span<const float> values, Index channels)>;

// One thread at a time may use a program.
class Program {
 public:
  virtual ~Program() = default;

  virtual std::unique_ptr<KvCache> new_cache() = 0;

  // Polls `watcher` between operations. If that or anything else throws, the caches are as they were.
  virtual void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer = {}) = 0;

  // The rows that the last run gave one of its sequences, on the host. The caller may change them; the next run
  // overwrites them.
  virtual Rows output(Index sequence, int index = 0) = 0;

  // The same rows where they lie, as another program's input.
  virtual Feed pass_on(Index sequence, int index = 0) {
    const Rows rows = output(sequence, index);
    return {rows.values.data(), rows.count(), rows.channels};
  }

  // A copy in this back end's memory, which outlasts the next run.
  virtual Tensor keep(const Feed& rows) { return Matrix(rows.on_host(), rows.channels); }

  // One row of the first output, valid until the next call or run.
  virtual Logits& logits(Index sequence, Index row) {
    const Rows rows = output(sequence);
    return logits_.over(rows.values.subspan(row * rows.channels, rows.channels));
  }

 private:
  HostLogits logits_;
};

// The first output for one sequence.
inline Matrix run_once(Program& program, const Sequence& sequence, Watcher& watcher) {
  program.run({&sequence, 1}, watcher);
  const Rows output = program.output(0);
  return {output.values, output.channels};
}

}  // namespace gloam
