// A row of logits that stays on the device. Only the answers about it come back.
#pragma once

#include <optional>

#include "backends/cuda/buffer.h"

namespace gloam::cuda {

class DeviceLogits : public Logits {
 public:
  explicit DeviceLogits(Device& device) : device_(device), answer_(device, sizeof(Summary), Memory::kPinned) {}

  DeviceLogits& over(float* values, Index size);

  Index size() const override { return edits_.size; }
  float at(TokenId token) override;
  ScoredToken best_of(Index first, Index end) override { return summary(first, end).best; }
  float log_sum_exp_of(Index first, Index end) override { return summary(first, end).log_sum_exp; }
  std::vector<ScoredToken> likeliest(Index count) override;
  TokenId draw(const Draw& draw) override;

 private:
  void apply(const LogitEdit& edit) override;
  void send_edits();
  void ask(const Kernel& question);
  Summary summary(Index first, Index end);

  Device& device_;
  Buffer answer_;
  kernel::EditLogits edits_{};    // They wait for the next question.
  std::optional<Summary> whole_;  // It answers all that a greedy choice asks.
};

}  // namespace gloam::cuda
