#include "backends/cuda/device_logits.h"

#include <algorithm>

namespace gloam::cuda {

DeviceLogits& DeviceLogits::over(float* values, Index size) {
  edits_.logits = values;
  edits_.size = static_cast<int>(size);
  edits_.edit_count = 0;
  whole_.reset();
  return *this;
}

void DeviceLogits::apply(const LogitEdit& edit) {
  whole_.reset();
  if (edits_.edit_count == kernel::EditLogits::kMostEdits) send_edits();
  edits_.edits[edits_.edit_count++] = edit;
}

void DeviceLogits::send_edits() {
  if (edits_.edit_count > 0) device_.launch(edits_);
  edits_.edit_count = 0;
}

void DeviceLogits::ask(const Kernel& question) {
  send_edits();
  device_.launch(question);
  device_.wait();
}

Summary DeviceLogits::summary(Index first, Index end) {
  const bool is_whole = end - first == size();
  if (is_whole && whole_) return *whole_;
  ask(kernel::Summarize{answer_.data<Summary>(), edits_.logits, static_cast<int>(first), static_cast<int>(end)});
  if (is_whole) whole_ = *answer_.data<Summary>();
  return *answer_.data<Summary>();
}

float DeviceLogits::at(TokenId token) {
  return (whole_ && whole_->best.token == token ? *whole_ : summary(token, token + 1)).best.logit;
}

std::vector<ScoredToken> DeviceLogits::likeliest(Index count) {
  count = std::min(count, size());
  if (count == 0) return {};
  answer_.reserve(count * Index{sizeof(ScoredToken)});
  auto* tokens = answer_.data<ScoredToken>();
  ask(kernel::Likeliest{tokens, edits_.logits, edits_.size, static_cast<int>(count)});
  return {tokens, tokens + count};
}

TokenId DeviceLogits::draw(const Draw& draw) {
  ask(kernel::DrawToken{answer_.data<TokenId>(), edits_.logits, edits_.size, draw});
  return *answer_.data<TokenId>();
}

}  // namespace gloam::cuda
