#include "generate/scheduler.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/out_of_memory.h"

namespace gloam {

Index Scheduler::submit(Request request) {
  const Index length = std::ssize(request.prompt);
  if (length == 0) fail("the prompt is empty");
  if (length >= decoder_.context()) {
    fail("the prompt has {} tokens, which leaves no room in the model's context of {}; shorten it", length,
         decoder_.context());
  }
  if (request.max_tokens < 1) fail<UsageError>("the limit on new tokens must be at least 1");
  request.max_tokens = std::min(request.max_tokens, decoder_.context() - length);

  const Sampler sampler(request.sampling);
  Job& job = jobs_.emplace_back(std::move(request), sampler, ++tickets_);
  job.tokens = job.request.prompt;
  Prefix& prefix = job.prefix();
  if (!prefix.cache) prefix.cache = decoder_.new_cache();
  if (decoder_.drafter() != nullptr && !prefix.draft_cache) prefix.draft_cache = decoder_.drafter()->new_cache();
  prefix.drafts_from_states = decoder_.drafter() != nullptr && decoder_.drafter()->reads_states();
  prefix.trim(prefix.reusable_for(job.tokens));
  if (shares(job)) borrow_prefix(job);
  if (store_ != nullptr) store_->restore(prefix, job.tokens);
  job.result.reused = prefix.cache->length();
  return job.ticket;
}

void Scheduler::cancel(Index ticket) {
  if (const auto job = std::ranges::find(jobs_, ticket, &Job::ticket); job != jobs_.end()) remove(job);
}

bool Scheduler::is_in_prompt(Index ticket) const {
  const auto job = std::ranges::find(jobs_, ticket, &Job::ticket);
  return job != jobs_.end() && job->is_in_prompt();
}

void Scheduler::remove(std::list<Job>::iterator job) {
  if (store_ != nullptr) store_->save(job->prefix(), /*to_its_end=*/false);
  if (shares(*job)) kept_.add(std::move(job->own));
  jobs_.erase(job);
}

// This comes before every chunk, so prompts that arrive together take turns at their common part, and none runs twice.
void Scheduler::borrow_prefix(Job& job) {
  const Prefix* best = kept_.best_for(job.tokens);
  for (const Job& other : jobs_) {
    if (shares(other) && (best == nullptr || other.own.reusable_for(job.tokens) > best->reusable_for(job.tokens)))
      best = &other.own;
  }
  const Index held = job.own.cache->length();
  if (best == nullptr || best->reusable_for(job.tokens) <= held) return;
  Prefix borrowed = best->fork(best->reusable_for(job.tokens));
  if (borrowed.cache->length() <= held) return;
  job.result.reused += borrowed.cache->length() - held;
  job.own = std::move(borrowed);
}

void Scheduler::gather_chunks(Index prompt_rows, std::optional<Index> only_prompt) {
  chunks_.clear();
  chunk_jobs_.clear();
  Index running = 0;
  for (auto job = jobs_.begin(); running < limits_.sequences && job != jobs_.end(); ++job) {
    if (job->request.is_paused && job->request.is_paused()) continue;
    ++running;
    if (const std::optional<BeamSearch>& search = job->search) {
      for (const BeamSearch::Beam& beam : search->beams()) {
        beam.cache->trim(std::ssize(beam.tokens) - 1);  // In case the logits of its last run were never taken.
        chunks_.push_back({beam.tokens, &job->request.audio, beam.cache.get(), 1});
        chunk_jobs_.push_back(job);
      }
      continue;
    }
    Index end = std::ssize(job->tokens);
    if (job->is_in_prompt()) {
      if (prompt_rows <= 0 || only_prompt.value_or(job->ticket) != job->ticket) continue;
      if (shares(*job)) borrow_prefix(*job);
      const Index held = job->prefix().cache->length();
      end = std::min(end, held + prompt_rows);
      prompt_rows -= end - held + (held == 0 ? decoder_.setup_rows(job->request.audio) : 0);
    }
    chunks_.push_back({std::span(job->tokens).first(end), &job->request.audio, job->prefix().cache.get(),
                       end == std::ssize(job->tokens) ? 1 + job->drafts : 0});
    chunk_jobs_.push_back(job);
  }
}

void Scheduler::run_pass(Index prompt_rows, std::optional<Index> only_prompt, Watcher& watcher) {
  const auto start = std::chrono::steady_clock::now();
  // Kept prefixes are only a saving, so they give way when memory runs out.
  for (bool has_run = false; !has_run;) {
    try {
      gather_chunks(prompt_rows, only_prompt);
      if (chunks_.empty()) return;
      decoder_.run(chunks_, watcher);
      has_run = true;
    } catch (const OutOfMemory&) {
      if (!kept_.drop_oldest()) throw;
    }
  }
  const bool has_prompt = std::ranges::any_of(chunk_jobs_, [](auto job) { return job->is_in_prompt(); });
  const Index new_rows = take_results();
  if (decoder_.drafter() == nullptr || has_prompt) return;
  decoder_.drafter()->governor().record(
      new_rows, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

// Returns how many rows the caches have gained.
Index Scheduler::take_results() try {
  Index new_rows = 0;
  for (Index i = 0, chunks = 0; i < std::ssize(chunks_); i += chunks) {
    const auto job = chunk_jobs_[i];
    const std::optional<BeamSearch>& search = job->search;
    chunks = search ? std::ssize(search->beams()) : 1;
    const Index first_row = std::ssize(job->prefix().tokens);
    const std::optional<Finish> finish =
        job->request.beams > 1 && chunks_[i].logit_rows > 0 ? search_on(*job, i) : take_result(*job, i);
    new_rows += std::ssize(job->prefix().tokens) - first_row;
    if (job->request.beams == 1) draft(*job, i, first_row, /*goes_on=*/!finish);
    if (const Index length = std::ssize(job->request.prompt); store_ != nullptr && first_row < length)
      store_->save(job->prefix(), /*to_its_end=*/job->prefix().cache->length() == length);
    if (!finish) continue;
    Generation generation = job->result;
    generation.tokens.assign(job->generated().begin(), job->generated().end());
    generation.finish = *finish;
    const auto on_finish = std::move(job->request.on_finish);
    remove(job);
    if (on_finish) on_finish(std::move(generation));
  }
  return new_rows;
} catch (...) {
  // The requests whose logits were not taken will run those rows again.
  for (Job& job : jobs_) job.prefix().cache->trim(std::ssize(job.prefix().tokens));
  throw;
}

std::optional<Finish> Scheduler::search_on(Job& job, Index first_chunk) {
  BeamSearch& search =
      job.search ? *job.search : job.search.emplace(job.request, decoder_.tokens(), *job.prefix().cache);
  job.request.audio = {};
  const std::optional<Generation> best =
      search.advance([&](Index beam) -> Logits& { return decoder_.logits(first_chunk + beam, 0); });
  if (!best) return std::nullopt;
  job.tokens.insert(job.tokens.end(), best->tokens.begin(), best->tokens.end());
  job.result.log_probabilities = best->log_probabilities;
  return best->finish;
}

// Each token is chosen as it would be without drafts. A draft that matches makes the next row of logits valid too.
std::optional<Finish> Scheduler::take_result(Job& job, Index chunk) {
  const Tokens drafts(job.tokens.end() - job.drafts, job.tokens.end());
  job.tokens.resize(job.tokens.size() - std::exchange(job.drafts, 0));
  job.result.drafted += std::ssize(drafts);
  Prefix& prefix = job.prefix();
  Index valid_rows = prefix.cache->length() - std::ssize(drafts);
  std::optional<Finish> finish;
  const Index rows = chunks_[chunk].logit_rows;
  for (Index row = 0; row < rows; ++row, ++valid_rows, ++job.result.accepted) {
    job.request.audio = {};  // The KV cache has all that it gave.
    finish = extend(job, decoder_.logits(chunk, row));
    if (finish || row + 1 == rows || job.tokens.back() != drafts[row]) break;
  }
  prefix.cache->trim(valid_rows);
  prefix.tokens.insert(prefix.tokens.end(), job.tokens.begin() + std::ssize(prefix.tokens),
                       job.tokens.begin() + valid_rows);
  return finish;
}

void Scheduler::draft(Job& job, Index chunk, Index first_row, bool goes_on) {
  const Index room = goes_on && !job.generated().empty() ? job.request.max_tokens - std::ssize(job.generated()) - 1 : 0;
  Tokens drafts;
  if (const std::optional<double> chance = decoder_.lookup_chance(); chance && room > 0) {
    // In a batch the arithmetic is already in use, so a wasted row costs more.
    drafts = job.lookup.guess(job.tokens, room, 1 - (1 - *chance) / std::min(static_cast<double>(chunks_.size()), 4.0));
  }
  if (const Drafter* drafter = decoder_.drafter()) {
    const bool suffices = std::ssize(drafts) >= drafter->depth();
    if (Tokens own = run_drafter(job, chunk, first_row, suffices ? 0 : room); !own.empty()) drafts = std::move(own);
  }
  job.tokens.insert(job.tokens.end(), drafts.begin(), drafts.end());
  job.drafts = std::ssize(drafts);
}

Tokens Scheduler::run_drafter(Job& job, Index chunk, Index first_row, Index most) {
  Drafter& drafter = *decoder_.drafter();
  Prefix& prefix = job.prefix();
  const auto known = std::span(job.tokens).first(std::min(prefix.cache->length() + 1, std::ssize(job.tokens)));
  // The pass is short, and without it a later request could not reuse the model's long one.
  Watcher uninterrupted;
  if (!drafter.reads_states()) return drafter.follow(*prefix.draft_cache, known, most, uninterrupted);
  if (prefix.draft_cache->length() != first_row) return {};  // It has failed once, and fallen behind.
  return drafter.follow(*prefix.draft_cache, known.subspan(first_row + 1), decoder_.states(chunk), most, uninterrupted);
}

std::optional<Finish> Scheduler::extend(Job& job, Logits& logits) const {
  const Request& request = job.request;
  // Only a prompt may hold placeholders: there are no audio rows for more.
  if (const auto placeholder = decoder_.tokens().audio_placeholder) logits.forbid(*placeholder);
  if (request.process_logits) request.process_logits(job.generated(), logits);
  TokenId token = job.sampler.choose(logits);
  const float log_probability = request.keeps_log_probabilities ? logits.at(token) - logits.log_sum_exp() : 0;
  if (const Tokens& stood_for = decoder_.tokens().of_logits; !stood_for.empty()) token = stood_for.at(token);
  if (std::ranges::count(request.eos ? *request.eos : decoder_.tokens().eos, token) > 0) return Finish::kEos;
  job.tokens.push_back(token);
  if (request.keeps_log_probabilities) job.result.log_probabilities.push_back(log_probability);
  if (request.on_token && !request.on_token(job.generated(), logits)) return Finish::kStopped;
  if (std::ssize(job.generated()) >= request.max_tokens) return Finish::kLength;
  return std::nullopt;
}

}  // namespace gloam
