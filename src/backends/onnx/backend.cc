#include "backends/onnx/backend.h"

#include <algorithm>
#include <future>
#include <ranges>

#include "backends/onnx/lowering.h"
#include "backends/onnx/runtime.h"
#include "base/error.h"

namespace gloam::onnx {
namespace {

constexpr std::chrono::milliseconds kPollTime{50};

struct OnnxCache : Cache {
  Index length() const override { return rows; }
  // Cutting tensors that lie on a device would take a graph of its own, and prompts rarely go back on themselves.
  void trim(Index length) override {
    if (length < rows) *this = {};
  }

  std::unique_ptr<Cache> fork(Index length) const override {
    auto other = std::make_unique<OnnxCache>(*this);
    other->trim(length);
    return other;
  }

  Index rows = 0;
  std::shared_ptr<const std::vector<Ort::Value>> tensors;  // One for each past port.
};

Ort::Value host_tensor(Type type, const std::vector<Index>& shape) {
  return Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(),
                                  static_cast<ONNXTensorElementDataType>(type));
}

// [1, count], from `first` on in steps of `step`.
Ort::Value integer_row(Index count, Index first, Index step) {
  Ort::Value tensor = host_tensor(Type::kI64, {1, count});
  for (Index i = 0; i < count; ++i) tensor.GetTensorMutableData<Index>()[i] = first + i * step;
  return tensor;
}

bool is_float(Type type) { return type == Type::kF32 || type == Type::kF16 || type == Type::kBf16; }

class OnnxProgram : public Program {
 public:
  OnnxProgram(std::shared_ptr<Runtime> runtime, fs::path path, int stage)
      : runtime_(std::move(runtime)), path_(std::move(path)), stage_(stage), interface_(read_interface(path_)) {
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
    if (result_->type == Type::kBf16 && runtime_->is_cpu()) {
      fail("{} is in bf16, which ONNX Runtime cannot run on a CPU; use f32, f16, int8 or int4", path_.string());
    }
  }

  std::unique_ptr<Cache> new_cache() override { return std::make_unique<OnnxCache>(); }

  bool forgets_second_input() const override {
    return fed_.size() > 1 && !pasts_.empty() && !pasts_.back()->name.ends_with("cross_value");
  }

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
        cache->rows += batch[i].inputs[0].rows;
      }
    }
  }

  Rows output(Index sequence, int /*index*/) override {
    return {results_[sequence].values, results_[sequence].channels};
  }

 private:
  Ort::Value tensor_for(const Port& port, Feed feed) const {
    if (port.type == Type::kI64) {
      Ort::Value ids = host_tensor(Type::kI64, {1, feed.rows});
      std::copy_n(static_cast<const TokenId*>(feed.data), feed.rows, ids.GetTensorMutableData<Index>());
      return ids;
    }
    const bool channels_first = port.name == kFeatures;
    const Index* channels =
        port.shape.size() < 2 ? nullptr : std::get_if<Index>(&port.shape[channels_first ? 1 : port.shape.size() - 1]);
    if (!is_float(port.type) || channels == nullptr || (feed.rows > 0 && *channels != feed.channels)) {
      fail("{}: the input {} does not take rows of {} floats", path_.string(), port.name, feed.channels);
    }
    std::vector<Index> shape = {feed.rows, *channels};
    std::span values(static_cast<const float*>(feed.data), feed.rows * *channels);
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
    Ort::Session& session = runtime_->session(path_, stage_, watcher);
    Ort::IoBinding binding(session);
    const auto* cache = static_cast<const OnnxCache*>(sequence.cache);
    const Index past = cache != nullptr ? cache->rows : 0;
    const Index rows = sequence.inputs[0].rows;
    for (std::size_t i = 0; i < fed_.size(); ++i)
      binding.BindInput(fed_[i]->name.c_str(), tensor_for(*fed_[i], sequence.inputs.at(i)));
    for (const Port& port : interface_.inputs) {
      if (port.name == kMask || port.name == kFrameMask)
        binding.BindInput(port.name.c_str(), integer_row(past + rows, 1, 0));
      if (port.name == kPositions) binding.BindInput(port.name.c_str(), integer_row(rows, past, 1));
    }
    binding.BindOutput(result_->name.c_str(), Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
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

  static void run_watched(Ort::Session& session, const Ort::IoBinding& binding, Watcher& watcher) {
    Ort::RunOptions options;
    std::future<void> running = std::async(std::launch::async, [&] { session.Run(options, binding); });
    try {
      while (running.wait_for(kPollTime) == std::future_status::timeout) watcher.poll();
    } catch (...) {
      options.SetTerminate();
      throw;
    }
    running.get();
  }

  std::shared_ptr<Runtime> runtime_;
  fs::path path_;
  int stage_;
  Interface interface_;
  std::vector<const Port*> fed_;  // Those that a Sequence's inputs are for.
  std::vector<const Port*> pasts_;
  const Port* result_ = nullptr;
  std::vector<Matrix> results_;
};

}  // namespace

std::shared_ptr<Runtime> start_runtime(std::string_view provider, int threads, bool one_stage_at_a_time) {
  return std::make_shared<Runtime>(provider, threads, one_stage_at_a_time);
}

std::unique_ptr<Program> load_program(std::shared_ptr<Runtime> runtime, const fs::path& path, int stage) {
  return std::make_unique<OnnxProgram>(std::move(runtime), path, stage);
}

}  // namespace gloam::onnx
