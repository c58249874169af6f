// The generation loop. Requests join and leave a running batch, and each gets the tokens that it would get alone.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <optional>

#include "generate/beam_search.h"
#include "generate/decoder.h"
#include "generate/lookup.h"
#include "generate/prefix.h"
#include "generate/sampler.h"

namespace gloam {

struct BatchLimits {
  Index sequences = 8;
  // Prompts are run in chunks of at most this many rows a step, so that they do not hold up the other requests.
  Index prompt_rows = 512;
  // If set, requests of text share the caches of what their prompts have in common, and caches of this many tokens
  // outlast their requests.
  Index kept_tokens = 0;
};

class Scheduler {
 public:
  Scheduler(Decoder& decoder, BatchLimits limits, PromptStore* store = nullptr)
      : decoder_(decoder), limits_(limits), kept_(limits.kept_tokens), store_(store) {}

  // Throws if the prompt leaves no room in the model's context. Returns a number for cancel().
  Index submit(Request request);

  // Drops a request without calling it again, if it has not finished. Not from within a callback.
  void cancel(Index ticket);

  bool is_in_prompt(Index ticket) const;

  // Requests that are running or waiting.
  Index pending() const { return std::ssize(jobs_); }

  // One pass of the model: a token for each running request, with any drafts that prove right, and a chunk of the
  // prompts that are next in line.
  void step(Watcher& watcher) { run_pass(limits_.prompt_rows, std::nullopt, watcher); }

  // The same, but the only prompt to run is this request's, if it is still at that, and by at most `prompt_rows`.
  void step_for(Index ticket, Index prompt_rows, Watcher& watcher) { run_pass(prompt_rows, ticket, watcher); }

  void run_to_end(Watcher& watcher) {
    while (pending() > 0) step(watcher);
  }

 private:
  struct Job {
    Request request;
    Sampler sampler;
    Index ticket;
    Tokens tokens;  // The prompt, then what has been generated.
    Prefix own;
    Index drafts = 0;  // At the end of `tokens`, and still to be verified.
    PromptLookup lookup;
    Generation result;
    std::optional<BeamSearch> search;  // Once the prompt has run, if the request has beams.

    bool is_in_prompt() const { return !search && generated().empty(); }
    Prefix& prefix() { return request.prefix != nullptr ? *request.prefix : own; }
    std::span<const TokenId> generated() const {
      return std::span(tokens).first(tokens.size() - drafts).subspan(request.prompt.size());
    }
  };

  bool shares(const Job& job) const {
    return limits_.kept_tokens > 0 && job.request.prefix == nullptr && job.request.audio.rows == 0;
  }
  void borrow_prefix(Job& job);
  void remove(std::list<Job>::iterator job);
  void gather_chunks(Index prompt_rows, std::optional<Index> only_prompt);
  void run_pass(Index prompt_rows, std::optional<Index> only_prompt, Watcher& watcher);
  Index take_results();
  std::optional<Finish> take_result(Job& job, Index chunk);
  std::optional<Finish> search_on(Job& job, Index first_chunk);
  void draft(Job& job, Index chunk, Index first_row, bool goes_on);
  Tokens run_drafter(Job& job, Index chunk, Index first_row, Index most);
  std::optional<Finish> extend(Job& job, Logits& logits) const;

  Decoder& decoder_;
  BatchLimits limits_;
  KeptPrefixes kept_;
  PromptStore* store_;
  Index tickets_ = 0;
  std::list<Job> jobs_;  // In order of arrival. The first `limits_.sequences` that are not paused are running.
  std::vector<Decoder::Chunk> chunks_;
  std::vector<std::list<Job>::iterator> chunk_jobs_;
};

}  // namespace gloam
