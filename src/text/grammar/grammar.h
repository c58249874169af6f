// Languages of bytes, matched by Brzozowski's derivatives: what may follow a byte is again a term. So one mechanism
// holds nesting, counted repeats, and the intersections and complements that patterns and bounds need.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/types.h"

namespace gloam {

// Equal terms have equal numbers.
// NOLINTNEXTLINE(performance-enum-size): only the first two have names.
enum class Term : std::int32_t { kNothing, kEmpty };

class GrammarTooLarge : public Error {
 public:
  using Error::Error;
};

// Every term but kNothing matches some text, so a text that has been matched so far can always be finished.
class Grammar {
 public:
  static constexpr Index kAny = INT32_MAX;  // Number of repeats.

  Grammar();

  Term bytes(int first, int last);
  Term one_of(std::string_view characters);
  Term literal(std::string_view text);
  Term sequence(const std::vector<Term>& parts);
  Term either(const std::vector<Term>& choices);
  Term repeat(Term item, Index least = 0, Index most = kAny);
  Term optional(Term term) { return either({Term::kEmpty, term}); }
  Term anything() { return repeat(bytes(0, 255)); }

  // These two are for terms without recursion.
  Term both(Term a, Term b) { return checked(make({Kind::kBoth, a, b})); }
  Term without(Term kept, Term removed) { return both(kept, make({Kind::kNot, removed})); }

  // A term that can be used before it is defined. Its definition may use it only after some byte.
  Term declare(Index least_bytes);
  void define(Term declared, Term definition) { definitions_[declared] = definition; }

  // What may follow.
  Term after(Term term, std::uint8_t byte);
  Term after(Term term, std::string_view text);
  bool can_end(Term term) const { return node(term).least == 0; }

  // A term that allows the same next `horizon` bytes, but forgets the counts that lie further off than that. Many
  // places in a long string thus become one.
  Term as_seen_within(Term term, Index horizon);

  // Bytes that no term tells apart share a class.
  const std::array<std::uint8_t, 256>& classes() const { return classes_; }
  Index class_count() const { return std::ssize(class_members_); }

 private:
  enum class Kind : std::uint8_t {
    kNothing,
    kEmpty,
    kBytes,
    kSequence,
    kEither,
    kRepeat,
    kBoth,
    kNot,
    kChecked,
    kDeclared
  };

  struct Node {
    Kind kind;
    Term a = Term::kNothing;
    Term b = Term::kNothing;
    std::int32_t low = 0;  // A range of bytes, or of repeats.
    std::int32_t high = 0;
    std::int32_t least = 0;  // No text that it matches is shorter. It is 0 exactly if the empty text matches.

    bool operator==(const Node&) const = default;
  };

  struct NodeHash {
    std::size_t operator()(const Node& node) const;
  };

  const Node& node(Term term) const { return nodes_[static_cast<std::size_t>(term)]; }
  Term make(Node made);
  Index least_of(const Node& made) const;
  Term derive(Node term, std::uint8_t byte);
  Term checked(Term term);
  bool matches_some_text(Term start);

  std::vector<Node> nodes_;
  std::unordered_map<Node, Term, NodeHash> numbers_;
  std::unordered_map<std::uint64_t, Term> derivatives_;  // By term and byte.
  std::unordered_map<Term, bool> matches_some_text_;
  std::map<Term, Term> definitions_;
  std::array<std::uint8_t, 256> classes_{};
  std::vector<std::uint8_t> class_members_ = {0};  // The lowest of each.
  int depth_ = 0;
};

}  // namespace gloam
