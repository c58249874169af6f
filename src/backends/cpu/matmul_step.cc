#include "backends/cpu/matmul_step.h"

#include <unistd.h>

#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/rows.h"

namespace gloam::cpu {
namespace {

// A task is a block of rows times a run of strips. The block stays in the second-level cache while strips pass it.
const Index kBlockBytes = std::max<Index>(384 << 10, sysconf(_SC_LEVEL2_CACHE_SIZE) / 2);
constexpr Index kMaxBlockRows = 192;
constexpr Index kRowMultiple = 8;  // Whole tiles on every instruction set.
constexpr Index kRowsAhead = 2;
constexpr Index kLineFloats = 16;
constexpr Index kTasksPerThread = 8;  // So that the last to finish keeps the others waiting only briefly.

struct Factor {
  const std::byte* strips = nullptr;
  std::vector<float> bias;

  const float* bias_at(Index column) const { return bias.empty() ? nullptr : &bias[column]; }
};

// One head of a branch.
struct BoundBranch {
  Branch branch;
  Index head;
  Index outputs;
  Factor first;
  Factor gated;
  Index strips;
};

class MatmulStep {
 public:
  MatmulStep(const Matmul& matmul, const PackedWeights& weights) : matmul_(matmul) {
    for (const Branch& branch : matmul.branches) {
      const Index outputs = branch.linear->weight.rows / matmul.heads();
      const Index strips = ceil_div(outputs, kStripWidth);
      for (Index head = 0; head < matmul.heads(); ++head) {
        const auto bind = [&](const op::Linear* linear) {
          if (linear == nullptr) return Factor();
          return Factor{weights.strips_of(*linear, matmul.layout) + head * strips * matmul.layout.strip_bytes(),
                        linear->bias.read_all()};
        };
        branches_.push_back({branch, head, outputs, bind(branch.linear), bind(branch.gated), strips});
        strips_ += strips;
      }
    }
  }

  void operator()(Frame& frame) const {
    const Index rows = frame.rows(matmul_.branches[0].output);
    if (rows == 0) return;
    const Index row_bytes = matmul_.layout.row_bytes();
    const Index most_rows = std::clamp(kBlockBytes / row_bytes, 4 * kRowMultiple, kMaxBlockRows);
    const Index block_rows = round_up(ceil_div(rows, ceil_div(rows, most_rows)), kRowMultiple);
    if (matmul_.conv != nullptr) return convolve(frame, rows, block_rows);
    const Index blocks = ceil_div(rows, block_rows);
    const Index task_strips = strips_per_task(blocks * strips_, kTasksPerThread * frame.pool().size());
    Index tasks_per_block = 0;
    for (const BoundBranch& bound : branches_) tasks_per_block += ceil_div(bound.strips, task_strips);

    frame.reserve_thread_scratch(sums_bytes(block_rows, task_strips));
    std::byte* prepared = frame.shared_scratch(matmul_.heads() * rows * row_bytes);  // [head][row]
    frame.for_each_row(matmul_.branches[0].output, matmul_.heads() * matmul_.layout.inputs,
                       [&](Index row, int /*thread*/) {
                         const float* input = frame.row(matmul_.input, row);
                         for (Index head = 0; head < matmul_.heads(); ++head) {
                           prepare_row(matmul_.layout, input + head * matmul_.layout.inputs,
                                       prepared + (head * rows + row) * row_bytes);
                         }
                       });

    frame.pool().run(blocks * tasks_per_block, [&](Index task, int thread) {
      const Index first_row = task / tasks_per_block * block_rows;
      Index strip = task % tasks_per_block * task_strips;
      const BoundBranch* bound = branches_.data();
      for (; strip >= bound->strips; ++bound) strip -= round_up(bound->strips, task_strips);
      const Part part{first_row, std::min(block_rows, rows - first_row), strip,
                      std::min(task_strips, bound->strips - strip)};
      compute(frame, *bound, part, prepared + (bound->head * rows + first_row) * row_bytes,
              reinterpret_cast<float*>(frame.thread_scratch(thread)));
    });
  }

 private:
  struct Part {
    Index first_row;
    Index rows;
    Index first_strip;
    Index strips;
  };

  // With room for a gate's.
  static Index sums_bytes(Index rows, Index strips) { return 2 * rows * strips * kStripWidth * 4; }

  // Windows are many times the size of their input, so each task makes its own and they never leave the cache.
  void convolve(Frame& frame, Index rows, Index block_rows) const {
    const StripLayout& layout = matmul_.layout;
    const Index windows_at = sums_bytes(block_rows, kMaxTaskStrips);
    const Index spare_at = windows_at + block_rows * layout.row_bytes();
    frame.reserve_thread_scratch(spare_at + layout.inputs * 4);
    const Index blocks = ceil_div(rows, block_rows);
    frame.pool().run(matmul_.heads() * blocks, [&](Index task, int thread) {
      const BoundBranch& bound = branches_[task / blocks];
      std::byte* scratch = frame.thread_scratch(thread);
      Part part{.first_row = task % blocks * block_rows};
      part.rows = std::min(block_rows, rows - part.first_row);
      for (Index r = 0; r < part.rows; ++r) {
        std::byte* prepared = scratch + windows_at + r * layout.row_bytes();
        const bool is_plain = layout.precision == Precision::kF32 && layout.depth() == layout.inputs;
        auto* window = reinterpret_cast<float*>(is_plain ? prepared : scratch + spare_at);
        gather_window(frame, part.first_row + r, bound.head, window);
        if (!is_plain) prepare_row(layout, window, prepared);
      }
      for (; part.first_strip < bound.strips; part.first_strip += kMaxTaskStrips) {
        part.strips = std::min(kMaxTaskStrips, bound.strips - part.first_strip);
        compute(frame, bound, part, scratch + windows_at, reinterpret_cast<float*>(scratch));
      }
    });
  }

  // One head's share of the input rows that an output row sees, side by side. Beyond its own sequence they are zero.
  void gather_window(const Frame& frame, Index row, Index head, float* window) const {
    const op::Conv& conv = *matmul_.conv;
    const int input = matmul_.input;
    const int output = matmul_.branches[0].output;
    const Index channels = frame.channels(input) / matmul_.heads();
    const Index sequence = frame.sequence_of(output, row);
    const Index length = frame.rows(input, sequence);
    const float* rows = frame.row(input, frame.first_row(input, sequence)) + head * channels;
    Index source = (row - frame.first_row(output, sequence)) * conv.stride - conv.padding;
    for (Index tap = 0; tap < conv.taps; ++tap, source += conv.dilation, window += channels) {
      if (source >= 0 && source < length) {
        std::copy_n(rows + source * frame.channels(input), channels, window);
      } else {
        std::fill_n(window, channels, 0.0F);
      }
    }
  }

  void compute(const Frame& frame, const BoundBranch& bound, Part part, const std::byte* prepared, float* sums) const {
    const StripLayout& layout = matmul_.layout;
    const Branch& branch = bound.branch;
    const Index width = part.strips * kStripWidth;
    const Index offset = part.first_strip * layout.strip_bytes();
    float* gates = branch.gated != nullptr ? sums + part.rows * width : nullptr;
    multiply(layout, prepared, part.rows, bound.first.strips + offset, part.strips, sums, width);
    if (gates != nullptr) multiply(layout, prepared, part.rows, bound.gated.strips + offset, part.strips, gates, width);

    const Index column = bound.head * bound.outputs + part.first_strip * kStripWidth;
    const Index count = std::min(width, bound.outputs - part.first_strip * kStripWidth);
    for (Index r = 0; r < part.rows; ++r) {
      const Index row = part.first_row + r;
      // Each row's stretch is too short for the processor to see it coming.
      for (Index c = column; c < column + count && r + kRowsAhead < part.rows; c += kLineFloats) {
        __builtin_prefetch(frame.row(branch.output, row + kRowsAhead) + c, /*for writing*/ 1);
        if (branch.addend >= 0) __builtin_prefetch(frame.row(branch.addend, row + kRowsAhead) + c);
      }
      float* gate = gates != nullptr ? gates + r * width : nullptr;
      if (!bound.gated.bias.empty()) finish(gate, count, {.bias = bound.gated.bias_at(column)}, gate);
      const float* multiplier =
          branch.factor >= 0 ? frame.row_beside(branch.factor, branch.output, row) + column : gate;
      const float* addend = branch.addend >= 0 ? frame.row(branch.addend, row) + column : nullptr;
      finish(sums + r * width, count, {bound.first.bias_at(column), branch.activation, multiplier, addend},
             frame.row(branch.output, row) + column);
    }
  }

  Matmul matmul_;
  std::vector<BoundBranch> branches_;
  Index strips_ = 0;
};

}  // namespace

Step matmul_step(const Matmul& matmul, const PackedWeights& weights) { return MatmulStep(matmul, weights); }

}  // namespace gloam::cpu
