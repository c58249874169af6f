#include "backends/cuda/backend.h"

#include <fmt/format.h>

#include "backends/cuda/device_logits.h"
#include "backends/cuda/host_experts.h"
#include "backends/cuda/matrices.h"
#include "backends/cuda/steps.h"

namespace gloam::cuda {
namespace {

constexpr std::size_t kMostRecordings = 64;

class CudaProgram : public Program {
 public:
  CudaProgram(const Graph& graph, const Machine& machine, Watcher& watcher, const CudaProgram* sibling)
      : graph_(graph),
        device_(machine.device),
        plan_(make_plan(graph, machine.precision)),
        matrices_(plan_, device_, sibling != nullptr ? &sibling->matrices_ : nullptr),
        constants_(device_),
        frame_(graph, plan_, device_),
        logits_(device_) {
    matrices_.load(fmt::format("{}-{}", graph.name(), name_of(machine.precision)), machine.pool, watcher);
    for (const PlannedStep& planned : plan_.steps) {
      const auto* product = std::get_if<Product>(&planned);
      steps_.push_back(product != nullptr ? product_step(*product, matrices_.of(*product), constants_)
                                          : step_for(std::get<Node>(planned), machine));
    }
    for (std::size_t index = 0; index < graph.outputs().size(); ++index)
      outputs_.emplace_back(Buffer(device_, 0, Memory::kPinned));
  }

  std::unique_ptr<Cache> new_cache() override {
    return std::make_unique<KeyStore>(device_, plan_, plan_.values[graph_.inputs()[0]].space);
  }

  // A layout that comes a second time, as those of decoding and of the flow's steps do, is recorded and then replayed.
  void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer) override {
    watcher.poll();
    for (Output& output : outputs_) output.is_fetched = false;
    frame_.begin(batch, watcher);
    if (frame_.take_moved() || recordings_.size() > kMostRecordings) recordings_.clear();
    const auto known = recordings_.find(frame_.starts());
    if (known == recordings_.end() || tracer) {
      run_steps(watcher, tracer);
      if (frame_.take_moved()) recordings_.clear();
      if (is_recordable_) recordings_.try_emplace(frame_.starts());
    } else {
      Watcher unwatched;
      if (!known->second) known->second = device_.record([&] { run_steps(unwatched, {}); });
      known->second->replay();
    }
    frame_.end();
  }

  Rows output(Index sequence, int index) override {
    const int value = graph_.outputs().at(index);
    Output& output = outputs_[index];
    if (!output.is_fetched) frame_.download(value, output.values);
    output.is_fetched = true;
    const Index channels = frame_.channels(value);
    float* first = output.values.data<float>() + frame_.first_row(value, sequence) * channels;
    return {{first, first + frame_.rows(value, sequence) * channels}, channels};
  }

  Logits& logits(Index sequence, Index row) override {
    const int value = graph_.outputs()[0];
    auto* values = reinterpret_cast<float*>(frame_.tensor(value).data);
    return logits_.over(values + (frame_.first_row(value, sequence) + row) * frame_.channels(value),
                        frame_.channels(value));
  }

 private:
  struct Output {
    Buffer values;
    bool is_fetched = false;
  };

  Step step_for(const Node& node, const Machine& machine) {
    const bool selects = std::holds_alternative<op::SelectKeys>(node.operation);
    const bool has_experts = std::holds_alternative<op::Experts>(node.operation);
    // The one launches as many blocks as there are keys, and the other runs on the host.
    if (selects || has_experts) is_recordable_ = false;
    if (has_experts) {
      const std::pair shape(plan_.values[node.inputs[0]].channels, plan_.values[node.inputs[1]].channels);
      HostExperts& host = experts_.try_emplace(shape, plan_, node, device_, machine.pool).first->second;
      return host.step_for(node, machine.precision, machine.experts);
    }
    if (selects || std::holds_alternative<op::Attention>(node.operation) ||
        std::holds_alternative<op::LatentAttention>(node.operation)) {
      return attention_step(plan_, node);
    }
    return row_step(node, constants_);
  }

  void run_steps(Watcher& watcher, const Tracer& tracer) {
    for (const Node* lookup : plan_.lookups) trace(lookup->output, tracer);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      watcher.poll();
      watcher.pass_progress(static_cast<double>(index) / static_cast<double>(steps_.size()));
      steps_[index](frame_);
      if (!tracer) continue;
      for (const int value : access_of(plan_.steps[index]).writes) trace(value, tracer);
    }
  }

  void trace(int value, const Tracer& tracer) {
    if (!tracer || value >= std::ssize(graph_.values()) || graph_.values()[value].name.empty()) return;
    Buffer values(device_, 0, Memory::kPinned);
    tracer(graph_.values()[value].name, frame_.download(value, values), frame_.channels(value));
  }

  const Graph& graph_;
  Device& device_;
  Plan plan_;
  Matrices matrices_;
  Constants constants_;
  Frame frame_;
  DeviceLogits logits_;
  std::map<std::pair<Index, Index>, HostExperts> experts_;
  std::vector<Step> steps_;
  std::vector<Output> outputs_;
  bool is_recordable_ = true;
  std::map<std::vector<std::vector<Index>>, std::unique_ptr<Recording>> recordings_;  // Null if seen only once.
};

}  // namespace

std::unique_ptr<Program> compile(const Graph& graph, const Machine& machine, Watcher& watcher, const Program* sibling) {
  return std::make_unique<CudaProgram>(graph, machine, watcher, static_cast<const CudaProgram*>(sibling));
}

Index matrix_bytes(const Graph& graph, Precision precision, Device& device, const Graph* sibling) {
  const Matrices lender(sibling != nullptr ? make_plan(*sibling, precision) : Plan(), device, nullptr);
  return Matrices(make_plan(graph, precision), device, &lender).bytes();
}

}  // namespace gloam::cuda
