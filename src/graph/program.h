// What a back end makes of a graph: something that runs batches of sequences.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/types.h"
#include "base/watcher.h"
#include "graph/logits.h"

namespace gloam {

// What one sequence's attention has seen so far. It belongs to the program that made it and must not outlive it.
class Cache {
 public:
  virtual ~Cache() = default;

  // The rows of the graph's first input that have been run: the position of the next one.
  virtual Index length() const = 0;

  // Keeps at most the first `length` rows, so that a shared prefix need not be run again.
  virtual void trim(Index length) = 0;

  // Another cache, with at most the first `length` rows of this one. From there on, each goes its own way.
  virtual std::unique_ptr<Cache> fork(Index length) const = 0;
};

// One sequence's rows for one input: floats or token ids, as the input is typed.
struct Feed {
  const void* data = nullptr;
  Index rows = 0;
  Index channels = 1;

  Feed() = default;
  Feed(const float* values, Index rows, Index channels) : data(values), rows(rows), channels(channels) {}
  explicit Feed(const Matrix& matrix) : Feed(matrix.values.data(), matrix.rows, matrix.channels) {}
  explicit Feed(std::span<const TokenId> ids) : data(ids.data()), rows(std::ssize(ids)) {}
};

struct Sequence {
  std::array<Feed, 4> inputs;    // In the order of the graph's inputs.
  Cache* cache = nullptr;        // Needed if the graph's attention keeps one.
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

  virtual std::unique_ptr<Cache> new_cache() = 0;

  // For benchmarks: makes an empty cache look as if `rows` had run, by filling it with random keys. False if it cannot.
  virtual bool invent_history(Cache& /*cache*/, Index /*rows*/) { return false; }

  // Whether the rows to attend to must be fed in every run, and not only in a sequence's first.
  virtual bool forgets_second_input() const { return false; }

  // Polls `watcher` between operations. If that or anything else throws, the caches are as they were.
  virtual void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer = {}) = 0;

  // The rows that the last run gave one of its sequences. The caller may change them; the next run overwrites them.
  virtual Rows output(Index sequence, int index = 0) = 0;

  // One row of the first output, valid until the next call or run.
  virtual Logits& logits(Index sequence, Index row) {
    const Rows rows = output(sequence);
    return logits_.over(rows.values.subspan(row * rows.channels, rows.channels));
  }

 private:
  HostLogits logits_;
};

}  // namespace gloam
