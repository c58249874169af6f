#include "tasks/draft_model.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "tasks/model_tokenizer.h"

namespace gloam {
namespace {

// The sizes of one family may pad their logits differently, and a later one may add a few tokens.
bool share_tokens(const OpenModel& target, const OpenModel& draft) {
  const Tokenizer ours = read_tokenizer(target);
  const Tokenizer theirs = read_tokenizer(draft);
  return std::ranges::all_of(std::views::iota(Index{0}, std::min(ours.size(), theirs.size())),
                             [&](Index token) { return ours.bytes_of(token) == theirs.bytes_of(token); });
}

const OpenModel& suited_to(const OpenModel& target, const OpenModel& draft) {
  draft.for_task(Task::kChat);
  if (draft.facts().vocabulary != target.facts().vocabulary && !share_tokens(target, draft)) {
    fail<UsageError>("the draft model has {} tokens and the model {}; choose one with the same tokenizer",
                     draft.facts().vocabulary, target.facts().vocabulary);
  }
  if (draft.is_package()) fail<UsageError>("an ONNX package cannot be a draft model");
  return draft;  // NOLINT(bugprone-return-const-ref-from-parameter): it is a member of the only caller.
}

}  // namespace

DraftModel::DraftModel(const OpenModel& target, const LoadOptions& load, Watcher& watcher)
    : opened(locate_model(load.source.beside(load.draft_model), watcher, Task::kChat)),
      loaded(suited_to(target, opened), load.runtime, watcher),
      decoder(loaded.compile(kDecoderGraph, watcher)) {}

std::unique_ptr<DraftModel> load_draft_model(const OpenModel& target, const LoadOptions& load, Watcher& watcher) {
  if (load.draft_model.empty() || load.runtime.draft_depth == 0) return nullptr;
  if (!Device(load.runtime, target.is_package()).backend().rewinds_caches())
    fail<UsageError>("a draft model needs --device cpu or vulkan, and a checkpoint");
  return std::make_unique<DraftModel>(target, load, watcher);
}

}  // namespace gloam
