// Caches that outlast a request, so that a later one runs only the part of its prompt that differs.
#pragma once

#include <list>

#include "graph/program.h"

namespace gloam {

// A cache, with the tokens that it holds.
struct Prefix {
  Tokens tokens;
  std::unique_ptr<KvCache> cache;
  std::unique_ptr<KvCache> draft_cache;  // Null unless the model drafts.
  bool drafts_from_states = false;       // Then that cache cannot catch up without the model.

  // How many of the prompt's tokens need not run again.
  Index reusable_for(const Tokens& prompt) const;

  // A back end may keep less than `length`.
  void trim(Index length);
  Prefix fork(Index length) const;
};

// Prefixes that outlast the process.
class PromptStore {
 public:
  virtual ~PromptStore() = default;

  // Makes the prefix, which holds a start of the prompt, as much longer as it can.
  virtual void restore(Prefix& prefix, const Tokens& prompt) = 0;
  // Keeps its whole blocks, and with `to_its_end` the rest too. It never fails.
  virtual void save(const Prefix& prefix, bool to_its_end) = 0;
};

// The most recent prefixes, up to a number of tokens in all. The very latest stays, however long it is.
class KeptPrefixes {
 public:
  explicit KeptPrefixes(Index most_tokens) : most_tokens_(most_tokens) {}

  void add(Prefix prefix);

  // False if there is none.
  bool drop_oldest();

  // Null if there are none.
  const Prefix* best_for(const Tokens& prompt) const;

 private:
  Index most_tokens_;
  std::list<Prefix> prefixes_;  // The latest first.
};

}  // namespace gloam
