#include "backends/cpu/experts_step.h"

#include <algorithm>

#include "backends/cpu/expert_guesses.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/repack.h"
#include "backends/cpu/kernels/rows.h"

namespace gloam::cpu {
namespace {

// Results wait to be added in the order of their experts' ids. Within a window of this many, all the experts that are
// in memory run together.
constexpr Index kWindowRows = 256;
constexpr Index kUnitRows = 128;      // Their inputs stay in the second-level cache while an expert's strips pass.
constexpr double kMostHeatRows = 16;  // A long prompt should not outweigh what the answer goes on to use.
constexpr Index kTasksPerThread = 12;
constexpr Index kRowsPerTask = 16;
constexpr Index kUsesToRepayPacking = 8;  // Which takes fresh memory.

Index window_rows(Index rows, Index chosen) { return std::min(kWindowRows, rows * chosen); }

// The layouts of one layer's experts, and the working memory that they need.
struct LayerLayout {
  LayerLayout(const ExpertSet& set, std::optional<Precision> asked)
      : hidden_width(round_up(set[0][0].rows, kStripWidth)), width(round_up(set[0][2].rows, kStripWidth)) {
    for (const Expert& expert : set) {
      const auto& strips = experts.emplace_back(expert, asked).strips;
      for (const StripLayout& layout : strips) {
        strip_bytes = std::max(strip_bytes, layout.strip_bytes());
        slot_bytes = std::max(slot_bytes, layout.row_bytes());
      }
      for (const StripLayout& layout : {strips[0], strips[1]}) {
        if (std::ranges::count(inputs, layout) == 0) inputs.push_back(layout);
      }
    }
  }

  // The layer's input, prepared in each form. Then, for each row of a window, two slots, a hidden row and a result.
  Index input_bytes(Index rows) const { return rows * std::ssize(inputs) * slot_bytes; }
  Index window_bytes(Index rows) const { return rows * (2 * slot_bytes + 4 * (hidden_width + width)); }

  Index hidden_width;
  Index width;
  std::vector<ExpertLayout> experts;
  std::vector<StripLayout> inputs;  // The distinct layouts of gates and ups, of which there is usually one.
  Index strip_bytes = 0;
  Index slot_bytes = 0;  // For any prepared row.
};

class ExpertsStep {
 public:
  ExpertsStep(const Node& node, std::optional<Precision> asked, const ResidentExperts& resident, ExpertCache& cache)
      : node_(&node),
        op_(&std::get<op::Experts>(node.operation)),
        layout_(*op_->experts, asked),
        resident_(&resident),
        cache_(&cache) {}

  void operator()(Frame& frame) {
    const Index rows = frame.rows(node_->output);
    if (rows == 0) return;
    const Index capacity = window_rows(rows, frame.channels(node_->inputs[1]) / 2);
    // Memory is taken first, since taking it may cost experts their place.
    frame.reserve_thread_scratch(layout_.strip_bytes + kUnitRows * kMaxTaskStrips * kStripWidth * 4);
    inputs_ = frame.shared_scratch(layout_.input_bytes(rows) + layout_.window_bytes(capacity));
    slots_ = inputs_ + layout_.input_bytes(rows);
    hidden_ = reinterpret_cast<float*>(slots_ + 2 * capacity * layout_.slot_bytes);
    results_ = hidden_ + capacity * layout_.hidden_width;

    list_work(frame);
    frame.for_each_row(node_->output, layout_.width, [&](Index row, int /*thread*/) {
      std::fill_n(frame.row(node_->output, row), frame.channels(node_->output), 0.0F);
      for (const StripLayout& form : layout_.inputs)
        prepare_row(form, frame.row(node_->inputs[0], row), prepared_input(form, row));
    });
    for (auto begin = units_.begin(), end = begin; begin != units_.end(); begin = end) {
      const Index first = begin->first;
      for (; end != units_.end() && end->first + end->rows - first <= capacity; ++end) end->place = end->first - first;
      const Index count = std::prev(end)->place + std::prev(end)->rows;
      for (std::span waiting(begin, end); !waiting.empty();) {
        frame.watcher().poll();
        const std::span<Unit> ready = fetch(frame, waiting);
        run_units(frame, ready);
        for (const Unit& unit : ready) {
          if (unit.is_last && !resident_->is_held()) cache_->finish(expert_of(unit));
        }
        waiting = waiting.subspan(ready.size());
      }
      add_results(frame, std::span(picks_).subspan(first, count));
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
    Index expert;
    Index first;
    Index rows;
    bool is_last;
    Index place = 0;  // Of its first row, in the window.
    HeldExpert held;
  };

  const Expert& expert_of(const Unit& unit) const { return (*op_->experts)[unit.expert]; }
  const StripLayout& strips_of(const Unit& unit, int which) const {
    return layout_.experts[unit.expert].strips.at(which);
  }

  std::byte* prepared_input(const StripLayout& form, Index row) const {
    const Index index = std::ranges::find(layout_.inputs, form) - layout_.inputs.begin();
    return inputs_ + layout_.input_bytes(row) + index * layout_.slot_bytes;
  }

  // Where a unit's rows lie as one of its matrices reads them. Up shares the gate's if it can, and down follows it.
  std::byte* slots_of(const Unit& unit, int which) const {
    const bool is_second = which == 1 && strips_of(unit, 0) != strips_of(unit, 1);
    return slots_ + (2 * unit.place + (is_second ? unit.rows : 0)) * layout_.slot_bytes;
  }

  void list_work(const Frame& frame) {
    const Index rows = frame.rows(node_->output);
    const Index chosen = frame.channels(node_->inputs[1]) / 2;
    picks_.clear();
    for (Index k = 0; k < chosen; ++k) {
      for (Index row = 0; row < rows; ++row) {
        const float* choice = frame.row(node_->inputs[1], row);
        picks_.push_back({static_cast<Index>(choice[k]), row, choice[chosen + k]});
      }
    }
    std::ranges::sort(picks_, {}, [](const Pick& pick) { return std::pair(pick.expert, pick.row); });
    units_.clear();
    uses_.clear();
    for (Index first = 0, end = 0; first < std::ssize(picks_); first = end) {
      const Index expert = picks_[first].expert;
      end = std::ranges::upper_bound(picks_, expert, {}, &Pick::expert) - picks_.begin();
      uses_.push_back({&(*op_->experts)[expert],
                       static_cast<double>(end - first) * std::min(1.0, kMostHeatRows / static_cast<double>(rows))});
      const Index step = round_up(ceil_div(end - first, ceil_div(end - first, kUnitRows)), 8);
      for (Index at = first; at < end; at += step)
        units_.push_back({expert, at, std::min(step, end - at), at + step >= end});
    }
    resident_->is_held() ? cache_->count_hits(std::ssize(uses_)) : cache_->begin(uses_, guesses_.of(frame, *node_));
  }

  // Brings the units whose experts are in memory to the front, and returns them. If there are none, waits for the
  // first.
  std::span<Unit> fetch(const Frame& frame, std::span<Unit> units) const {
    if (resident_->is_held()) {
      for (Unit& unit : units) unit.held = {.packed = resident_->strips_of(expert_of(unit))};
      return units;
    }
    auto end = units.begin();
    for (auto unit = units.begin(); unit != units.end(); ++unit) {
      if (!cache_->is_ready(expert_of(*unit))) continue;
      std::rotate(end, unit, std::next(unit));
      ++end;
    }
    const std::span ready(units.begin(), std::max(end, std::next(units.begin())));
    for (Unit& unit : ready) {
      const Expert& expert = expert_of(unit);
      const ExpertLayout& layout = layout_.experts[unit.expert];
      unit.held = cache_->get(expert, frame.watcher());
      if (unit.held.packed != nullptr || (layout.repacks_quickly && unit.held.uses < kUsesToRepayPacking)) continue;
      cache_->pack(expert, layout.bytes(),
                   [&](std::byte* packed) { pack_expert(expert, layout, unit.held.stored, packed, frame.pool()); });
      for (Unit& other : ready.first(&unit - ready.data() + 1))
        other.held = cache_->get(expert_of(other), frame.watcher());
    }
    return ready;
  }

  // Calls body(unit, row of the unit) for each of their rows.
  template <class Body>
  static void for_each_row(const Frame& frame, std::span<const Unit> units, const Body& body) {
    Index rows = 0;
    for (const Unit& unit : units) rows += unit.rows;
    const Index tasks = ceil_div(rows, kRowsPerTask);
    frame.pool().run(tasks, [&](Index task, int /*thread*/) {
      for (const Unit& unit : units) {
        for (Index r = unit.rows * task / tasks; r < unit.rows * (task + 1) / tasks; ++r) body(unit, r);
      }
    });
  }

  // Calls body(unit, first strip, strips, thread) for the strips of one matrix of every unit, as one job.
  template <class Body>
  static void for_each_strip(const Frame& frame, std::span<const Unit> units, Index width, const Body& body) {
    const Index strips = width / kStripWidth;
    const Index step = strips_per_task(std::ssize(units) * strips, kTasksPerThread * frame.pool().size());
    const Index parts = ceil_div(strips, step);
    frame.pool().run(std::ssize(units) * parts, [&](Index task, int thread) {
      const Index first = task % parts * step;
      body(units[task / parts], first, std::min(step, strips - first), thread);
    });
  }

  void multiply_by(const Unit& unit, int which, Index first, Index count, std::byte* spare, float* sums,
                   Index stride) const {
    const StripLayout& layout = strips_of(unit, which);
    const std::byte* rows = slots_of(unit, which);
    if (unit.held.packed != nullptr) {
      const Index offset = layout_.experts[unit.expert].offsets.at(which) + first * layout.strip_bytes();
      return multiply(layout, rows, unit.rows, unit.held.packed + offset, count, sums, stride);
    }
    const StoredMatrix& matrix = expert_of(unit).at(which);
    const MatrixBytes stored = unit.held.stored.at(which);
    const auto start_of = [&](Index row) {
      return stored.data + std::min(row, matrix.rows) * matrix.encoding.row_bytes();
    };
    for (Index strip = 0; strip < count; ++strip) {
      const Index row = (first + strip) * kStripWidth;
      repack_strip(layout, matrix.encoding, stored, row, matrix.rows, spare);
      multiply(layout, rows, unit.rows, spare, 1, sums + strip * kStripWidth, stride,
               {start_of(row + kStripWidth), start_of(row + 2 * kStripWidth)});
    }
  }

  // results = down(activation(gate x) * (up x))
  void run_units(const Frame& frame, std::span<const Unit> units) const {
    const auto hidden_row = [&](const Unit& unit, Index r) {
      return hidden_ + (unit.place + r) * layout_.hidden_width;
    };
    for_each_row(frame, units, [&](const Unit& unit, Index r) {
      for (int which = 0; which < (slots_of(unit, 0) == slots_of(unit, 1) ? 1 : 2); ++which) {
        const StripLayout& form = strips_of(unit, which);
        std::copy_n(prepared_input(form, picks_[unit.first + r].row), form.row_bytes(),
                    slots_of(unit, which) + r * form.row_bytes());
      }
    });
    for_each_strip(frame, units, layout_.hidden_width, [&](const Unit& unit, Index first, Index count, int thread) {
      std::byte* spare = frame.thread_scratch(thread);
      auto* up = reinterpret_cast<float*>(spare + layout_.strip_bytes);
      const Index width = count * kStripWidth;
      multiply_by(unit, 0, first, count, spare, hidden_row(unit, 0) + first * kStripWidth, layout_.hidden_width);
      multiply_by(unit, 1, first, count, spare, up, width);
      for (Index r = 0; r < unit.rows; ++r) {
        float* gate = hidden_row(unit, r) + first * kStripWidth;
        finish(gate, width, {.activation = op_->activation, .multiplier = up + r * width}, gate);
      }
    });
    for_each_row(frame, units, [&](const Unit& unit, Index r) {
      prepare_row(strips_of(unit, 2), hidden_row(unit, r), slots_of(unit, 2) + r * strips_of(unit, 2).row_bytes());
    });
    for_each_strip(frame, units, layout_.width, [&](const Unit& unit, Index first, Index count, int thread) {
      multiply_by(unit, 2, first, count, frame.thread_scratch(thread),
                  results_ + unit.place * layout_.width + first * kStripWidth, layout_.width);
    });
  }

  // Each thread takes some channels, so every sum keeps the order of the picks.
  void add_results(const Frame& frame, std::span<const Pick> picks) const {
    const Index channels = frame.channels(node_->output);
    const Index step = std::ssize(picks) <= kRowsPerTask ? channels : 512;
    frame.pool().run(ceil_div(channels, step), [&](Index task, int /*thread*/) {
      const Index end = std::min(channels, (task + 1) * step);
      for (const float* result = results_; const auto [expert, row, weight] : picks) {
        float* out = frame.row(node_->output, row);
        for (Index c = task * step; c < end; ++c) out[c] += weight * result[c];
        result += layout_.width;
      }
    });
  }

  const Node* node_;
  const op::Experts* op_;
  LayerLayout layout_;
  const ResidentExperts* resident_;
  ExpertCache* cache_;
  std::vector<Pick> picks_;
  std::vector<Unit> units_;
  std::vector<ExpertCache::Use> uses_;
  ExpertGuesses guesses_;
  std::byte* inputs_ = nullptr;  // These four lie in the frame's scratch, for the length of a run.
  std::byte* slots_ = nullptr;
  float* hidden_ = nullptr;
  float* results_ = nullptr;
};

}  // namespace

Index experts_scratch_bytes(const op::Experts& experts, std::optional<Precision> asked, Index rows) {
  const LayerLayout layout(*experts.experts, asked);
  return layout.input_bytes(rows) + layout.window_bytes(window_rows(rows, std::ssize(*experts.experts)));
}

Step experts_step(const Node& node, std::optional<Precision> asked, const ResidentExperts& resident,
                  ExpertCache& cache) {
  return ExpertsStep(node, asked, resident, cache);
}

}  // namespace gloam::cpu
