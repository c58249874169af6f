#include "backends/cpu/experts_step.h"

#include <algorithm>

#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/repack.h"
#include "backends/cpu/kernels/rows.h"

namespace gloam::cpu {
namespace {

// Results wait to be added in the order of their experts' ids. Within a window of this many, whichever expert is in
// memory can go first.
constexpr Index kWindowRows = 256;
constexpr Index kMostRowsToGuessFor = 8;  // More rows than this need most experts anyway.
constexpr double kMostHeatRows = 16;      // A long prompt should not outweigh what the answer goes on to use.
constexpr Index kTaskStrips = 4;

// An expert's hidden rows, then its inputs as prepared, for one window: F32 is the widest that either can be.
Index scratch_bytes_per_row(const Expert& expert) {
  return 4 * round_up(expert[0].rows, kStripWidth) +
         2 * (4 * round_up(std::max(expert[0].rows, expert[2].rows), 256) + 128);
}

Index window_rows(Index rows, Index chosen) { return std::min(kWindowRows, rows * chosen); }

class ExpertsStep {
 public:
  ExpertsStep(const Node& node, Precision precision, ExpertCache& cache)
      : node_(&node),
        op_(&std::get<op::Experts>(node.operation)),
        exact_(precision == Precision::kF32),
        cache_(&cache) {
    for (const Expert& expert : *op_->experts) {
      for (const StoredMatrix& matrix : expert) strip_bytes_ = std::max(strip_bytes_, layout_of(matrix).strip_bytes());
    }
  }

  void operator()(Frame& frame) {
    const Index rows = frame.rows(node_->output);
    if (rows == 0) return;
    const Index width = round_up(frame.channels(node_->output), kStripWidth);
    const Index capacity = window_rows(rows, frame.channels(node_->inputs[1]) / 2);
    // Memory is taken first, since taking it may cost the cache an expert.
    frame.reserve_thread_scratch(strip_bytes_ + capacity * kStripWidth * 4);
    auto* results = reinterpret_cast<float*>(
        frame.shared_scratch(capacity * (4 * width + scratch_bytes_per_row(op_->experts->front()))));
    float* hidden = results + capacity * width;
    list_work(frame, capacity);
    std::fill_n(frame.row(node_->output, 0), rows * frame.channels(node_->output), 0.0F);

    for (auto begin = units_.begin(), end = begin; begin != units_.end(); begin = end) {
      const Index first = begin->first;
      while (end != units_.end() && end->first + end->rows - first <= capacity) ++end;
      const Index count = std::prev(end)->first + std::prev(end)->rows - first;
      for (auto unit = begin; unit != end; ++unit) {
        const auto ready = std::find_if(unit, end, [&](const Unit& other) { return cache_->is_ready(*other.expert); });
        if (ready != end) std::rotate(unit, ready, std::next(ready));
        frame.watcher().poll();
        run_unit(frame, *unit, cache_->get(*unit->expert, frame.watcher()), hidden,
                 results + (unit->first - first) * width);
        if (unit->is_last) cache_->finish(*unit->expert);
      }
      add_results(frame, std::span(picks_).subspan(first, count), results, width);
    }
    if (rows > kWindowRows) picks_ = std::vector<Pick>();  // Or every layer would keep a list as long as a prompt.
  }

 private:
  // One row's choice of one expert.
  struct Pick {
    Index expert;
    Index row;
    float weight;
  };

  // Consecutive picks of one expert.
  struct Unit {
    const Expert* expert;
    Index first;
    Index rows;
    bool is_last;
  };

  StripLayout layout_of(const StoredMatrix& matrix) const {
    return streamed_layout(matrix.encoding, matrix.rows, exact_);
  }

  void list_work(const Frame& frame, Index capacity) {
    const Index rows = frame.rows(node_->output);
    const Index chosen = frame.channels(node_->inputs[1]) / 2;
    picks_.clear();
    guesses_.clear();
    for (Index k = 0; k < chosen; ++k) {
      for (Index row = 0; row < rows; ++row) {
        const float* choice = frame.row(node_->inputs[1], row);
        picks_.push_back({static_cast<Index>(choice[k]), row, choice[chosen + k]});
        if (!op_->next || rows > kMostRowsToGuessFor) continue;
        guesses_.push_back(
            &(*op_->next)[static_cast<Index>(frame.row(node_->inputs[2], row)[k])]);  // The likeliest first.
      }
    }
    std::ranges::sort(picks_, {}, [](const Pick& pick) { return std::pair(pick.expert, pick.row); });
    units_.clear();
    uses_.clear();
    for (Index first = 0, end = 0; first < std::ssize(picks_); first = end) {
      end = std::ranges::upper_bound(picks_, picks_[first].expert, {}, &Pick::expert) - picks_.begin();
      const Expert* expert = &(*op_->experts)[picks_[first].expert];
      uses_.push_back(
          {expert, static_cast<double>(end - first) * std::min(1.0, kMostHeatRows / static_cast<double>(rows))});
      for (Index at = first; at < end; at += capacity)
        units_.push_back({expert, at, std::min(capacity, end - at), at + capacity >= end});
    }
    cache_->begin(uses_, guesses_);
  }

  // Calls body(first output, thread) for each strip of a matrix.
  template <class Body>
  static void for_each_strip(const Frame& frame, Index outputs, const Body& body) {
    const Index step =
        kStripWidth * std::clamp<Index>(outputs / kStripWidth / (8 * frame.pool().size()), 1, kTaskStrips);
    frame.pool().run(ceil_div(outputs, step), [&](Index task, int thread) {
      for (Index first = task * step; first < std::min(outputs, (task + 1) * step); first += kStripWidth)
        body(first, thread);
    });
  }

  // results = down(activation(gate x) * (up x))
  void run_unit(const Frame& frame, const Unit& unit, const ExpertBytes& bytes, float* hidden, float* results) const {
    const Expert& expert = *unit.expert;
    const std::array layouts = {layout_of(expert[0]), layout_of(expert[1]), layout_of(expert[2])};
    const Index hidden_width = round_up(expert[0].rows, kStripWidth);
    auto* const spare = reinterpret_cast<std::byte*>(hidden + unit.rows * hidden_width);
    const bool alike = layouts[0] == layouts[1];
    const std::array prepared = {spare, alike ? spare : spare + unit.rows * layouts[0].row_bytes(), spare};
    const auto prepare = [&](int which, const auto& row_of) {
      frame.pool().run(unit.rows, [&](Index r, int /*thread*/) {
        prepare_row(layouts.at(which), row_of(r), prepared.at(which) + r * layouts.at(which).row_bytes());
      });
    };
    const auto multiply_by = [&](int which, Index first, int thread, float* sums, Index stride) {
      std::byte* strip = frame.thread_scratch(thread);
      repack_strip(layouts.at(which), expert.at(which).encoding, bytes.at(which), first, expert.at(which).rows, strip);
      multiply(layouts.at(which), prepared.at(which), unit.rows, strip, 1, sums, stride);
    };

    const auto input_row = [&](Index r) { return frame.row(node_->inputs[0], picks_[unit.first + r].row); };
    prepare(0, input_row);
    if (!alike) prepare(1, input_row);
    for_each_strip(frame, expert[0].rows, [&](Index first, int thread) {
      auto* up = reinterpret_cast<float*>(frame.thread_scratch(thread) + strip_bytes_);
      multiply_by(0, first, thread, hidden + first, hidden_width);
      multiply_by(1, first, thread, up, kStripWidth);
      for (Index r = 0; r < unit.rows; ++r) {
        float* gate = hidden + r * hidden_width + first;
        finish(gate, kStripWidth, {.activation = op_->activation, .multiplier = up + r * kStripWidth}, gate);
      }
    });
    prepare(2, [&](Index r) { return hidden + r * hidden_width; });
    for_each_strip(frame, expert[2].rows, [&](Index first, int thread) {
      multiply_by(2, first, thread, results + first, round_up(expert[2].rows, kStripWidth));
    });
  }

  // Each thread takes some channels, so every sum keeps the order of the picks.
  void add_results(const Frame& frame, std::span<const Pick> picks, const float* results, Index width) const {
    constexpr Index kTaskChannels = 1024;
    const Index channels = frame.channels(node_->output);
    frame.pool().run(ceil_div(channels, kTaskChannels), [&](Index task, int /*thread*/) {
      const Index end = std::min(channels, (task + 1) * kTaskChannels);
      for (const float* result = results; const auto [expert, row, weight] : picks) {
        float* out = frame.row(node_->output, row);
        for (Index c = task * kTaskChannels; c < end; ++c) out[c] += weight * result[c];
        result += width;
      }
    });
  }

  const Node* node_;
  const op::Experts* op_;
  bool exact_;
  ExpertCache* cache_;
  Index strip_bytes_ = 0;
  std::vector<Pick> picks_;
  std::vector<Unit> units_;
  std::vector<ExpertCache::Use> uses_;
  std::vector<const Expert*> guesses_;
};

}  // namespace

Index experts_scratch_bytes(const op::Experts& experts, Index rows) {
  const Expert& expert = experts.experts->front();
  return window_rows(rows, std::ssize(*experts.experts)) *
         (4 * round_up(expert[2].rows, kStripWidth) + scratch_bytes_per_row(expert));
}

Step experts_step(const Node& node, Precision precision, ExpertCache& cache) {
  return ExpertsStep(node, precision, cache);
}

}  // namespace gloam::cpu
