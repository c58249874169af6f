#include "backends/onnx/program.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "onnx/lowering.h"

namespace gloam::ort {
namespace {

using namespace onnx;

struct OnnxCache : KvCache {
  Index length() const override { return rows; }
  // Cutting tensors that lie on a device would take a graph of its own, and prompts rarely go back on themselves.
  void trim(Index length) override {
    if (length >= rows) return;
    rows = 0;
    tensors.reset();
  }

  std::unique_ptr<KvCache> fork(Index length) const override {
    auto other = std::make_unique<OnnxCache>(*this);
    other->trim(length);
    return other;
  }

  Index rows = 0;
  std::shared_ptr<const std::vector<Ort::Value>> tensors;  // One for each past port.
  Tensor attended;  // The encoder's states, for a decoder that makes its cross keys anew in every run.
};

// [1, count], from `first` on in steps of `step`.
Ort::Value integer_row(Index count, Index first, Index step) {
  Ort::Value tensor = host_tensor(Type::kI64, {1, count});
  for (Index i = 0; i < count; ++i) tensor.GetTensorMutableData<Index>()[i] = first + i * step;
  return tensor;
}

class OnnxProgram : public Program {
 public:
  OnnxProgram(std::shared_ptr<Provider> provider, fs::path path, int stage)
      : provider_(std::move(provider)), path_(std::move(path)), stage_(stage), interface_(read_interface(path_)) {
    for (const Port& port : interface_.inputs) {
      if (port.name.starts_with(kPast)) {
        pasts_.push_back(&port);
      } else if (port.name != kMask && port.name != kPositions && port.name != kFrameMask) {
        fed_.push_back(&port);
      }
    }
    const auto result = std::ranges::find_if(
        interface_.outputs, [](const Port& port) { return is_float(port.type) && !port.name.starts_with(kPresent); });
    if (fed_.empty() || fed_.size() > Sequence().inputs.size() || result == interface_.outputs.end()) {
      fail("{} does not have the ports that gloam drives; docs/onnx.md lists them", path_.string());
    }
    const Port* logits = interface_.output("logits");
    result_ = logits != nullptr && is_float(logits->type) ? logits : &*result;
    if (result_->type == Type::kBf16 && provider_->is_cpu()) {
      fail("{} is in bf16, which ONNX Runtime cannot run on a CPU; use f32, f16, int8 or int4", path_.string());
    }
  }

  std::unique_ptr<KvCache> new_cache() override { return std::make_unique<OnnxCache>(); }

  void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer) override {
    results_.resize(batch.size());
    std::vector<std::vector<Ort::Value>> presents;
    try {
      for (std::size_t i = 0; i < batch.size(); ++i) presents.push_back(run_one(batch[i], results_[i], watcher));
    } catch (const Ort::Exception& error) {
      fail("ONNX Runtime cannot run {}: {}", path_.string(), error.what());
    }
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (tracer) tracer(result_->name, results_[i].values, results_[i].channels);
      if (auto* cache = static_cast<OnnxCache*>(batch[i].cache)) {
        cache->tensors = std::make_shared<std::vector<Ort::Value>>(std::move(presents[i]));
        if (needs_states_again() && batch[i].inputs[1].rows > 0) cache->attended = keep(batch[i].inputs[1]);
        cache->rows += batch[i].inputs[0].rows;
      }
    }
  }

  Rows output(Index sequence, int /*index*/) override {
    return {results_[sequence].values, results_[sequence].channels};
  }

 private:
  bool needs_states_again() const {
    return fed_.size() > 1 && !pasts_.empty() && !pasts_.back()->name.ends_with("cross_value");
  }

  Ort::Value tensor_for(const Port& port, const Feed& feed) const {
    if (port.type == Type::kI64) {
      Ort::Value ids = host_tensor(Type::kI64, {1, feed.rows});
      std::ranges::copy(feed.on_host<TokenId>(), ids.GetTensorMutableData<Index>());
      return ids;
    }
    const bool channels_first = port.name == kFeatures;
    const Index* channels =
        port.shape.size() < 2 ? nullptr : std::get_if<Index>(&port.shape[channels_first ? 1 : port.shape.size() - 1]);
    if (!is_float(port.type) || channels == nullptr || (feed.rows > 0 && *channels != feed.channels)) {
      fail("{}: the input {} does not take rows of {} floats", path_.string(), port.name, feed.channels);
    }
    std::vector<Index> shape = {feed.rows, *channels};
    std::span<const float> values = feed.on_host();
    std::vector<float> transposed(channels_first ? values.size() : 0);
    if (channels_first) {
      for (Index i = 0; i < std::ssize(values); ++i) transposed[i % *channels * feed.rows + i / *channels] = values[i];
      values = transposed;
      std::swap(shape[0], shape[1]);
    }
    if (port.shape.size() > 2) shape.insert(shape.begin(), 1);
    Ort::Value tensor = host_tensor(port.type, shape);
    narrow(values, port.type, tensor.GetTensorMutableRawData());
    return tensor;
  }

  static Ort::Value empty_cache(const Port& port) {
    std::vector<Index> shape = {1};
    for (const Extent& extent : port.shape | std::views::drop(1)) {
      shape.push_back(std::holds_alternative<Index>(extent) ? std::get<Index>(extent) : 0);
    }
    return host_tensor(port.type, shape);
  }

  // Returns the sequence's next cache.
  std::vector<Ort::Value> run_one(const Sequence& sequence, Matrix& result, Watcher& watcher) {
    watcher.poll();
    Ort::Session& session = provider_->session(path_, stage_, watcher);
    Ort::IoBinding binding(session);
    const auto* cache = static_cast<const OnnxCache*>(sequence.cache);
    const Index past = cache != nullptr ? cache->rows : 0;
    const Index rows = sequence.inputs[0].rows;
    std::array inputs = sequence.inputs;
    if (cache != nullptr && inputs[1].rows == 0) inputs[1] = Feed(cache->attended);
    for (std::size_t i = 0; i < fed_.size(); ++i)
      binding.BindInput(fed_[i]->name.c_str(), tensor_for(*fed_[i], inputs.at(i)));
    for (const Port& port : interface_.inputs) {
      if (port.name == kMask || port.name == kFrameMask)
        binding.BindInput(port.name.c_str(), integer_row(past + rows, 1, 0));
      if (port.name == kPositions) binding.BindInput(port.name.c_str(), integer_row(rows, past, 1));
    }
    binding.BindOutput(result_->name.c_str(), host_memory());
    const auto homes = session.GetMemoryInfoForOutputs();
    for (std::size_t i = 0; i < pasts_.size(); ++i) {
      const Name& name = pasts_[i]->name;
      const Port* present = interface_.output(Name(kPresent) + name.substr(kPast.size()));
      if (present == nullptr) fail("{}: no output goes with the input {}", path_.string(), name);
      past > 0 ? binding.BindInput(name.c_str(), cache->tensors->at(i))
               : binding.BindInput(name.c_str(), empty_cache(*pasts_[i]));
      binding.BindOutput(present->name.c_str(), homes.at(present - interface_.outputs.data()));
    }
    run_watched(session, binding, watcher);

    std::vector<Ort::Value> outputs = binding.GetOutputValues();
    const auto produced = outputs[0].GetTensorTypeAndShapeInfo();
    const Index channels = produced.GetDimensionsCount() > 0 ? std::max<Index>(produced.GetShape().back(), 1) : 1;
    const Index* declared = result_->shape.empty() ? nullptr : std::get_if<Index>(&result_->shape.back());
    if (declared != nullptr && *declared != channels)  // ONNX Runtime only warns of it.
      fail("{} gives rows of {} values, but declares {}", path_.string(), channels, *declared);
    const Index all_rows = static_cast<Index>(produced.GetElementCount()) / channels;
    result = Matrix(cache != nullptr ? sequence.chosen_rows : all_rows, channels);
    if (result.rows > all_rows) fail("{} gives {} rows where {} are needed", path_.string(), all_rows, result.rows);
    const Index skipped_bytes = (all_rows - result.rows) * channels * float_bytes(result_->type);
    widen(static_cast<const char*>(outputs[0].GetTensorRawData()) + skipped_bytes, result_->type, result.values);
    outputs.erase(outputs.begin());
    return outputs;
  }

  std::shared_ptr<Provider> provider_;
  fs::path path_;
  int stage_;
  Interface interface_;
  std::vector<const Port*> fed_;  // Those that a Sequence's inputs are for.
  std::vector<const Port*> pasts_;
  const Port* result_ = nullptr;
  std::vector<Matrix> results_;
};

}  // namespace

std::unique_ptr<Program> load_program(std::shared_ptr<Provider> provider, const fs::path& path, int stage) {
  return std::make_unique<OnnxProgram>(std::move(provider), path, stage);
}

}  // namespace gloam::ort
