#include "backends/vulkan/backend.h"

#include <fmt/format.h>

#include "backends/vulkan/attention_steps.h"
#include "backends/vulkan/device_pages.h"
#include "backends/vulkan/experts_step.h"
#include "backends/vulkan/plan.h"
#include "backends/vulkan/row_steps.h"
#include "base/out_of_memory.h"

namespace gloam::vulkan {
namespace {

// What the programs of one model share.
struct Session {
  Session(const std::shared_ptr<Gpu>& gpu, const fs::path& cache_folder, ThreadPool& pool, Watcher& watcher)
      : stream(gpu, cache_folder), tiling(choose_tiling(stream, pool, watcher)), pool(pool) {}

  Stream stream;
  Tiling tiling;
  ThreadPool& pool;
};

// With a gated twin, the two take turns, as their weights do.
std::vector<float> biases_of(const Branch& branch) {
  if (branch.gated == nullptr || (!branch.linear->bias && !branch.gated->bias)) return branch.linear->bias.read_all();
  std::vector<float> both(2 * branch.linear->weight.rows);
  for (Index twin = 0; twin < 2; ++twin) {
    const std::vector<float> own = (twin == 0 ? branch.linear : branch.gated)->bias.read_all();
    for (Index row = 0; row < std::ssize(own); ++row) both[2 * row + twin] = own[row];
  }
  return both;
}

class VulkanProgram : public Program {
 public:
  // Without `host_experts`, any experts lie on the device.
  VulkanProgram(const Compilation& compilation, Session& session, std::unique_ptr<ExpertRunner> host_experts,
                Watcher& watcher)
      : graph_(*compilation.graph),
        session_(session),
        lender_(static_cast<const VulkanProgram*>(compilation.lender)),
        plan_(graph_, compilation.precision),
        host_experts_(std::move(host_experts)),
        pages_(std::make_unique<DevicePages>(session.stream)),
        frame_(graph_, plan_.slots, session.stream, session.tiling),
        outputs_(graph_.outputs().size(), DeviceBuffer(session.stream)) {
    const std::string stage = fmt::format("moving the {} to the GPU", graph_.name());
    for (const FusedStep& step : plan_.steps) {
      watcher.poll();
      watcher.progress(stage, static_cast<double>(steps_.size()), static_cast<double>(plan_.steps.size()));
      const auto* matmul = std::get_if<FusedMatmul>(&step);
      steps_.push_back(matmul != nullptr ? matmul_step(*matmul)
                                         : step_for(*std::get<const Node*>(step), compilation, watcher));
    }
    session.stream.finish();
    watcher.progress(stage, 1, 1);
  }
  VulkanProgram(const VulkanProgram&) = delete;
  VulkanProgram& operator=(const VulkanProgram&) = delete;
  ~VulkanProgram() override { session_.stream.finish_quietly(); }

  std::unique_ptr<KvCache> new_cache() override { return std::make_unique<PagedKvCache>(pages_, caching_steps_); }

  void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer) override try {
    frame_.begin(batch, watcher);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      watcher.poll();
      watcher.pass_progress(static_cast<double>(index) / static_cast<double>(steps_.size()));
      steps_[index](frame_);
      if (tracer) trace(plan_.steps[index], tracer);
    }
    for (std::size_t index = 0; index < outputs_.size(); ++index)
      outputs_[index].refer_to(frame_.of(graph_.outputs()[index]));
    for (const Sequence& sequence : batch) {
      if (sequence.cache != nullptr) static_cast<PagedKvCache*>(sequence.cache)->advance(sequence.inputs[0].rows);
    }
  } catch (const OutOfMemory&) {
    if (!pages_.release_spare()) throw;
    run(batch, watcher, tracer);
  }

  Rows output(Index sequence, int index) override {
    const Feed rows = pass_on(sequence, index);
    float* first = outputs_[index].fetch() + rows.first_row * rows.channels;
    return {{first, first + rows.rows * rows.channels}, rows.channels};
  }

  Feed pass_on(Index sequence, int index) override {
    const int value = graph_.outputs().at(index);
    Feed rows(nullptr, 0, frame_.channels(value));
    rows.buffer = &outputs_[index];
    return rows.slice(frame_.first_row(value, sequence), frame_.rows(value, sequence));
  }

  Tensor keep(const Feed& rows) override {
    const Region region = session_.stream.gpu().allocate(4 * rows.rows * rows.channels);
    DeviceBuffer::place(session_.stream, rows, region);
    const auto buffer = std::make_shared<DeviceBuffer>(session_.stream);
    buffer->refer_to(region);
    Tensor tensor;
    tensor.buffer = buffer;
    tensor.rows = rows.rows;
    tensor.channels = rows.channels;
    return tensor;
  }

 private:
  Region weights_of(const Branch& branch) {
    const std::string name = plan_.name_of(branch);
    if (lender_ != nullptr && lender_->matrices_.contains(name)) return lender_->matrices_.at(name);
    Region& region = matrices_[name];
    if (region.allocation) return region;
    region = session_.stream.gpu().allocate(plan_.bytes_of(branch));
    upload_matrix(session_.stream, plan_.layout_of(*branch.linear), branch.linear->weight,
                  branch.gated != nullptr ? &branch.gated->weight : nullptr, region, session_.pool);
    return region;
  }

  // No barrier parts its branches, so they run together.
  Step matmul_step(const FusedMatmul& matmul) {
    std::vector<Product> products;
    for (const Branch& branch : matmul.branches) {
      const op::Linear& linear = *branch.linear;
      const bool is_gated = branch.gated != nullptr;
      products.push_back({.layout = plan_.layout_of(linear),
                          .weights = weights_of(branch),
                          .bias = session_.stream.constant(biases_of(branch)),
                          .outputs = (is_gated ? 2 : 1) * linear.weight.rows / linear.heads,
                          .heads = linear.heads,
                          .is_gated = is_gated,
                          .fine_inputs = linear.fine_inputs,
                          .activation = branch.activation,
                          .conv = matmul.conv});
    }
    return [&matmul, products](const Frame& frame) {
      for (std::size_t index = 0; index < products.size(); ++index) {
        const Branch& branch = matmul.branches[index];
        Product product = products[index];
        product.rows = frame.rows(branch.output);
        product.batch_layout = frame.layout();
        product.input_space = frame.space(matmul.input);
        product.output_space = frame.space(branch.output);
        product.input = frame.of(matmul.input);
        product.factor = frame.of(branch.factor);
        product.addend = frame.of(branch.addend);
        product.output = frame.of(branch.output);
        multiply(frame.stream(), frame.tiling(), product);
      }
    };
  }

  Step step_for(const Node& node, const Compilation& compilation, Watcher& watcher) {
    if (keeps_keys(node)) return attention_step(graph_, node, plan_.precision, caching_steps_++, pages_);
    if (!std::holds_alternative<op::Experts>(node.operation)) return row_step(graph_, node, session_.stream);
    if (host_experts_) return host_experts_step(node, *host_experts_);
    return experts_step(node, compilation.expert_precision(), session_.stream, session_.pool, watcher);
  }

  void trace(const FusedStep& step, const Tracer& tracer) {
    for (const int value : access_of(step).writes) {
      const ValueInfo& info = graph_.values()[value];
      if (info.name.empty()) continue;
      const float* values = frame_.request(0, value);
      session_.stream.finish();
      tracer(info.name, {values, values + frame_.rows(value) * info.channels}, info.channels);
    }
  }

  const Graph& graph_;
  Session& session_;
  const VulkanProgram* lender_;
  Plan plan_;
  std::unique_ptr<ExpertRunner> host_experts_;
  std::map<std::string, Region> matrices_;  // By Plan::name_of().
  PagePool pages_;
  Frame frame_;
  std::vector<DeviceBuffer> outputs_;
  std::vector<Step> steps_;
  Index caching_steps_ = 0;
};

class VulkanBackend : public Backend {
 public:
  VulkanBackend(Adapter adapter, Index budget, std::unique_ptr<Backend> host, ThreadPool& pool)
      : adapter_(std::move(adapter)), budget_(budget), host_(std::move(host)), pool_(pool) {}

  bool supports(const Operation& /*operation*/) const override { return true; }
  Precision narrow_floats() const override { return Precision::kBf16; }
  bool runs_batches() const override { return true; }

  // Only experts take the host's memory, unless the device has none of its own. Then all that it holds counts as
  // weights.
  std::optional<MemoryNeed> memory_need(std::span<const GraphRun> runs) const override {
    MemoryNeed need = host_->memory_need(runs).value_or(MemoryNeed());
    if (need.experts == 0) need.working = 0;
    const MemoryNeed shared = adapter_.shares_memory() ? gpu_need(runs) : MemoryNeed();
    need.weights = shared.weights + shared.working;
    need.cache_per_position = shared.cache_per_position;
    need.cache_per_sequence = shared.cache_per_sequence;
    return need;
  }

  std::optional<Index> gpu_memory() const override { return budget_; }
  MemoryNeed gpu_need(std::span<const GraphRun> runs) const override { return device_need(runs, adapter_); }

  std::unique_ptr<Program> compile(const Compilation& compilation, Watcher& watcher) override {
    if (!session_) {
      if (adapter_.is_software())
        watcher.note(fmt::format("{} is a software driver, and far slower than --device cpu", adapter_.name()));
      session_.emplace(std::make_shared<Gpu>(adapter_, budget_), compilation.source.cache_folder, pool_, watcher);
    }
    return std::make_unique<VulkanProgram>(
        compilation, *session_, compilation.experts_on_gpu ? nullptr : host_->compile_experts(compilation, watcher),
        watcher);
  }

  ExpertTraffic traffic() const override { return host_->traffic(); }
  GpuWork gpu_work() const override { return session_ ? session_->stream.work() : GpuWork(); }

 private:
  Adapter adapter_;
  Index budget_;
  std::unique_ptr<Backend> host_;
  ThreadPool& pool_;
  std::optional<Session> session_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Adapter adapter, Index budget, std::unique_ptr<Backend> host, ThreadPool& pool) {
  return std::make_unique<VulkanBackend>(std::move(adapter), budget, std::move(host), pool);
}

}  // namespace gloam::vulkan
