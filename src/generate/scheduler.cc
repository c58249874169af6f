#include "generate/scheduler.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace gloam {

void Scheduler::submit(Request request) {
  const Index length = std::ssize(request.prompt);
  if (length == 0) fail("the prompt is empty");
  if (length >= decoder_.context()) {
    fail("the prompt has {} tokens, which leaves no room in the model's context of {}; shorten it", length,
         decoder_.context());
  }
  if (request.max_tokens < 1) fail<UsageError>("the limit on new tokens must be at least 1");
  request.max_tokens = std::min(request.max_tokens, decoder_.context() - length);

  const Sampler sampler(request.sampling);
  Job& job = jobs_.emplace_back(std::move(request), sampler);
  job.tokens = job.request.prompt;
  Prefix& prefix = job.prefix();
  if (!prefix.cache) prefix.cache = decoder_.new_cache();
  // The last token always runs, since its logits are needed.
  const Index shared = std::ranges::mismatch(prefix.tokens, job.tokens).in1 - prefix.tokens.begin();
  prefix.cache->trim(std::min(shared, length - 1));
  prefix.tokens.resize(prefix.cache->length());
}

void Scheduler::gather_chunks() {
  chunks_.clear();
  chunk_jobs_.clear();
  Index prompt_rows = limits_.prompt_rows;
  auto job = jobs_.begin();
  for (Index running = 0; running < limits_.sequences && job != jobs_.end(); ++running, ++job) {
    Cache& cache = *job->prefix().cache;
    Index end = std::ssize(job->tokens);
    if (job->generated().empty()) {
      if (prompt_rows <= 0) continue;
      end = std::min(end, cache.length() + prompt_rows);
      prompt_rows -= end - cache.length() + (cache.length() == 0 ? decoder_.setup_rows(job->request.audio) : 0);
    }
    chunks_.push_back(
        {std::span(job->tokens).first(end), &job->request.audio, &cache, end == std::ssize(job->tokens) ? 1 : 0});
    chunk_jobs_.push_back(job);
  }
}

void Scheduler::step(Watcher& watcher) {
  gather_chunks();
  if (chunks_.empty()) return;
  decoder_.run(chunks_, watcher);
  for (Index i = 0; i < std::ssize(chunks_); ++i) {
    const auto job = chunk_jobs_[i];
    Tokens& cached = job->prefix().tokens;
    cached.insert(cached.end(), chunks_[i].tokens.begin() + std::ssize(cached), chunks_[i].tokens.end());
    if (chunks_[i].logit_rows == 0) continue;
    if (!decoder_.rereads_audio()) job->request.audio = {};
    const std::optional<Finish> finish = extend(*job, decoder_.logits(i));
    if (!finish) continue;
    Generation generation{Tokens(job->generated().begin(), job->generated().end()), *finish};
    const auto on_finish = std::move(job->request.on_finish);
    jobs_.erase(job);
    if (on_finish) on_finish(std::move(generation));
  }
}

std::optional<Finish> Scheduler::extend(Job& job, std::span<float> logits) const {
  const Request& request = job.request;
  if (!std::isfinite(maximum(logits))) {
    fail("the model's output is not finite, so its weights are probably damaged; download them again");
  }
  // Only a prompt may hold placeholders: there are no audio rows for more.
  if (const auto placeholder = decoder_.tokens().audio_placeholder; placeholder && *placeholder < std::ssize(logits)) {
    logits[*placeholder] = -std::numeric_limits<float>::infinity();
  }
  if (request.steer) request.steer(job.generated(), logits);
  const TokenId token = job.sampler.choose(logits);
  if (std::ranges::count(request.eos ? *request.eos : decoder_.tokens().eos, token) > 0) return Finish::kEos;
  job.tokens.push_back(token);
  if (request.on_token && !request.on_token(job.generated(), logits)) return Finish::kStopped;
  if (std::ssize(job.generated()) >= request.max_tokens) return Finish::kLength;
  return std::nullopt;
}

}  // namespace gloam
