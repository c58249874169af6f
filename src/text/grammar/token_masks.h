// Which tokens a grammar allows next.
#pragma once

#include <span>
#include <string>

#include "text/grammar/grammar.h"

namespace gloam {

// A vocabulary as a trie, so that tokens which start alike are matched together.
class TokenTrie {
 public:
  // The bytes of each token. One without any is never allowed.
  explicit TokenTrie(std::vector<std::string> tokens);

  const std::string& bytes_of(TokenId token) const { return tokens_.at(token); }

 private:
  friend class TokenMasks;

  // In the order of a walk that goes deep first.
  struct Node {
    std::int32_t end;  // Of those below it.
    TokenId token;     // That ends here, or one past the last.
    std::uint16_t depth;
    std::uint8_t byte;
  };

  std::vector<Node> trie_of(Tokens order) const;

  std::vector<std::string> tokens_;
  std::vector<Node> short_tokens_;  // Nearly all. Their masks can be shared among more places.
  std::vector<Node> long_tokens_;
};

// One thread at a time may use it. Both throw GrammarTooLarge.
class TokenMasks {
 public:
  // The trie must outlive it.
  TokenMasks(Grammar grammar, const TokenTrie& trie) : grammar_(std::move(grammar)), trie_(trie) {}

  // 1 for each token that may follow, and 0 for the rest. Empty if none may. It is valid until the next call.
  std::span<const std::uint8_t> allowed(Term place);

  Term after(Term place, TokenId token) { return grammar_.after(place, trie_.bytes_of(token)); }
  bool can_end(Term place) const { return grammar_.can_end(place); }

 private:
  void mark_allowed(Term place, std::span<const TokenTrie::Node> nodes, std::vector<std::uint8_t>& mask);
  // Where the term's row of `steps_` starts.
  std::int32_t row_of(Term term);

  Grammar grammar_;
  const TokenTrie& trie_;
  std::unordered_map<Term, std::vector<std::uint8_t>> masks_;  // Of the short tokens.
  std::vector<std::uint8_t> mask_;

  // The derivatives that walks have needed, as a table. A row has one entry for each class of bytes, and then its term.
  std::vector<std::int32_t> steps_;
  std::unordered_map<Term, std::int32_t> rows_;
};

}  // namespace gloam
