#include "text/grammar/grammar.h"

#include <algorithm>
#include <queue>
#include <ranges>

namespace gloam {
namespace {

using enum Term;

constexpr std::size_t kMostTerms = 1'000'000;
constexpr std::size_t kMostDerivatives = 4'000'000;
constexpr int kDeepestDerivation = 3000;

[[noreturn]] void fail_too_large() { fail<GrammarTooLarge>("the schema is too intricate to be held; simplify it"); }

}  // namespace

std::size_t Grammar::NodeHash::operator()(const Node& node) const {
  auto hash = static_cast<std::uint64_t>(node.kind);
  for (const auto part : {static_cast<std::int32_t>(node.a), static_cast<std::int32_t>(node.b), node.low, node.high})
    hash = (hash ^ static_cast<std::uint32_t>(part)) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

Grammar::Grammar() : nodes_{{.kind = Kind::kNothing, .least = kAny}, {.kind = Kind::kEmpty}} {}

Index Grammar::least_of(const Node& made) const {
  const Index a = node(made.a).least;
  const Index b = node(made.b).least;
  switch (made.kind) {
    case Kind::kSequence:
      return a + b;
    case Kind::kEither:
      return std::min(a, b);
    case Kind::kBoth:
      return std::max(a, b);
    case Kind::kRepeat:
      return a * made.low;
    case Kind::kNot:
      return a == 0 ? 1 : 0;
    case Kind::kChecked:
      return a;
    case Kind::kDeclared:
      return made.high;
    default:
      return 1;
  }
}

Term Grammar::make(Node made) {
  const bool needs_both = made.kind == Kind::kSequence || made.kind == Kind::kBoth;
  if (needs_both && (made.a == kNothing || made.b == kNothing)) return kNothing;
  if (made.kind == Kind::kSequence && (made.a == kEmpty || made.b == kEmpty)) return made.a == kEmpty ? made.b : made.a;
  if (made.kind == Kind::kBoth && node(made.b).kind == Kind::kNot && node(made.b).a == kNothing) return made.a;
  made.least = static_cast<std::int32_t>(std::min(least_of(made), kAny));
  const auto [place, is_new] = numbers_.try_emplace(made, static_cast<Term>(nodes_.size()));
  if (is_new) nodes_.push_back(made);
  if (nodes_.size() > kMostTerms) fail_too_large();
  return place->second;
}

Term Grammar::bytes(int first, int last) {
  if (first > last) return kNothing;
  for (const int border : {first, last + 1}) {
    if (border == 256 || class_members_[classes_.at(border)] == border) continue;
    class_members_.insert(class_members_.begin() + classes_.at(border) + 1, static_cast<std::uint8_t>(border));
    for (int byte = border; byte < 256; ++byte) ++classes_.at(byte);
  }
  return make({.kind = Kind::kBytes, .low = first, .high = last});
}

Term Grammar::one_of(std::string_view characters) {
  std::vector<Term> choices;
  for (const unsigned char byte : characters) choices.push_back(bytes(byte, byte));
  return either(choices);
}

Term Grammar::literal(std::string_view text) {
  Term rest = kEmpty;
  for (const unsigned char byte : std::views::reverse(text)) rest = make({Kind::kSequence, bytes(byte, byte), rest});
  return rest;
}

Term Grammar::sequence(const std::vector<Term>& parts) {
  Term rest = kEmpty;
  for (const Term part : std::views::reverse(parts)) rest = make({Kind::kSequence, part, rest});
  return rest;
}

// Choices are kept in order and without repeats, so that a pattern has only finitely many derivatives.
Term Grammar::either(const std::vector<Term>& choices) {
  std::vector<Term> flat;
  for (Term rest : choices) {
    for (; node(rest).kind == Kind::kEither; rest = node(rest).b) flat.push_back(node(rest).a);
    if (rest != kNothing) flat.push_back(rest);
  }
  std::ranges::sort(flat);
  flat.erase(std::unique(flat.begin(), flat.end()), flat.end());
  Term rest = kNothing;
  for (const Term choice : flat) rest = rest == kNothing ? choice : make({Kind::kEither, choice, rest});
  return rest;
}

Term Grammar::repeat(Term item, Index least, Index most) {
  if (least > most || (item == kNothing && least > 0)) return kNothing;
  if (most == 0 || item == kNothing || item == kEmpty) return kEmpty;
  const auto count = [](Index number) { return static_cast<std::int32_t>(std::min(number, kAny)); };
  return make({.kind = Kind::kRepeat, .a = item, .low = can_end(item) ? 0 : count(least), .high = count(most)});
}

Term Grammar::declare(Index least_bytes) {
  return make({.kind = Kind::kDeclared,
               .low = static_cast<std::int32_t>(nodes_.size()),
               .high = static_cast<std::int32_t>(least_bytes)});
}

Term Grammar::after(Term term, std::uint8_t byte) {
  const Node& its = node(term);
  if (its.kind <= Kind::kBytes)
    return its.kind == Kind::kBytes && byte >= its.low && byte <= its.high ? kEmpty : kNothing;
  if (const Node& head = node(its.a); its.kind == Kind::kSequence && head.kind == Kind::kBytes)
    return byte >= head.low && byte <= head.high ? its.b : kNothing;
  const std::uint64_t key = static_cast<std::uint64_t>(term) << 8 | byte;
  if (const auto known = derivatives_.find(key); known != derivatives_.end()) return known->second;
  if (derivatives_.size() > kMostDerivatives || ++depth_ > kDeepestDerivation) fail_too_large();
  const Term derivative = its.kind == Kind::kDeclared ? after(definitions_[term], byte) : derive(its, byte);
  --depth_;
  return derivatives_[key] = derivative;
}

Term Grammar::after(Term term, std::string_view text) {
  for (const unsigned char byte : text) term = after(term, byte);
  return term;
}

Term Grammar::derive(Node term, std::uint8_t byte) {
  const Term first = after(term.a, byte);
  switch (term.kind) {
    case Kind::kSequence: {
      const Term within = make({Kind::kSequence, first, term.b});
      return can_end(term.a) ? either({within, after(term.b, byte)}) : within;
    }
    case Kind::kEither: {
      std::vector<Term> choices = {first};
      for (; node(term.b).kind == Kind::kEither; term.b = node(term.b).b)
        choices.push_back(after(node(term.b).a, byte));
      choices.push_back(after(term.b, byte));
      return either(choices);
    }
    case Kind::kRepeat:
      if (first == kNothing) return kNothing;
      return make({Kind::kSequence, first,
                   repeat(term.a, std::max(term.low - 1, 0), term.high == kAny ? kAny : term.high - 1)});
    case Kind::kBoth:
      return first == kNothing ? kNothing : make({Kind::kBoth, first, after(term.b, byte)});
    case Kind::kNot:
      return make({Kind::kNot, first});
    default:
      return checked(first);
  }
}

Term Grammar::as_seen_within(Term term, Index horizon) {
  const Node its = node(term);
  if (its.kind == Kind::kRepeat)
    return repeat(its.a, std::min<Index>(its.low, horizon + 1), its.high > horizon ? kAny : its.high);
  if (its.kind != Kind::kSequence) return term;
  const Term rest = node(its.b).kind == Kind::kRepeat ? as_seen_within(its.b, horizon) : its.b;
  return make({Kind::kSequence, as_seen_within(its.a, horizon), rest});
}

// An intersection may match nothing without showing it, so each of its derivatives is searched for an end.
Term Grammar::checked(Term term) {
  if (node(term).kind != Kind::kBoth) return term;
  return matches_some_text(term) ? make({Kind::kChecked, term}) : kNothing;
}

// Goes on from whichever term seems nearest to its end.
bool Grammar::matches_some_text(Term start) {
  if (const auto known = matches_some_text_.find(start); known != matches_some_text_.end()) return known->second;
  std::unordered_map<Term, Term> reached_from = {{start, kNothing}};
  using Entry = std::tuple<Index, std::size_t, Term>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> frontier;
  for (frontier.emplace(node(start).least, 0, start); !frontier.empty();) {
    const auto [least, order, term] = frontier.top();
    frontier.pop();
    if (least == 0) {
      for (Term on_way = term; on_way != kNothing; on_way = reached_from[on_way]) matches_some_text_[on_way] = true;
      return true;
    }
    for (const std::uint8_t byte : class_members_) {
      const Term next = after(term, byte);
      if (next == kNothing || !reached_from.emplace(next, term).second) continue;
      const auto known = matches_some_text_.find(next);
      if (known == matches_some_text_.end()) frontier.emplace(node(next).least, reached_from.size(), next);
      if (known != matches_some_text_.end() && known->second) frontier.emplace(0, 0, next);
    }
  }
  for (const auto& [term, parent] : reached_from) matches_some_text_[term] = false;
  return false;
}

}  // namespace gloam
