#include "text/grammar/regex.h"

#include <utf8proc.h>

#include <charconv>
#include <ranges>

#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::size_t kLongestPattern = 2000;
constexpr int kDeepestGroup = 30;
constexpr Index kMostBuilt = 100'000;

struct NotHeld : std::exception {};

// The characters that every validator takes to be in a class, and those that some do.
struct Class {
  CharacterSet sure;
  CharacterSet maybe = sure;

  Class negated() const { return {complement_of(maybe), complement_of(sure)}; }
  bool is_single() const { return sure == maybe && sure.size() == 1 && sure[0].first == sure[0].last; }
};

Class single(char32_t character) { return {{{character, character}}}; }

const CharacterSet& all_digits() {
  static const CharacterSet kDigits = [] {
    CharacterSet digits;
    for (char32_t zero = '0'; zero < 0x20000; ++zero) {
      if (utf8proc_category(static_cast<utf8proc_int32_t>(zero)) != UTF8PROC_CATEGORY_ND) continue;
      digits.push_back({zero, zero + 9});
      zero += 9;
    }
    return digits;
  }();
  return kDigits;
}

struct Piece {
  enum class Kind : std::uint8_t { kTerm, kSequence, kEither, kStart, kEnd, kAhead, kNotAhead };

  Kind kind = Kind::kTerm;
  Term term = Term::kEmpty;
  std::vector<Piece> parts;
};

// An assertion depends on all that follows it. So whatever has one stays a tree, until build() knows the rest.
class RegexReader {
 public:
  RegexReader(Grammar& grammar, std::string_view pattern, Quoting quoting)
      : grammar_(grammar),
        rest_(pattern),
        quoting_(quoting),
        any_(any_character(grammar, quoting)),
        any_text_(grammar.repeat(any_)) {}

  Term read() {
    const Piece whole = choices(0);
    if (!rest_.empty()) throw NotHeld();
    const Term later = grammar_.sequence({any_, any_text_, build(whole, any_text_, /*at_start=*/false)});
    return grammar_.either({build(whole, any_text_, /*at_start=*/true), later});
  }

 private:
  using enum Piece::Kind;

  bool accept(std::string_view text) { return rest_.starts_with(text) && (rest_.remove_prefix(text.size()), true); }

  char32_t take() {
    const std::int32_t character = rest_.empty() ? -1 : take_character(rest_);
    return character < 0 ? throw NotHeld() : character;
  }

  Piece joined(Piece::Kind kind, std::vector<Piece> parts) {
    std::vector<Term> terms;
    for (const Piece& part : parts) {
      if (part.kind != kTerm) return {kind, {}, std::move(parts)};
      terms.push_back(part.term);
    }
    return {kTerm, kind == kEither ? grammar_.either(terms) : grammar_.sequence(terms)};
  }

  Piece choices(int depth) {
    if (depth > kDeepestGroup) throw NotHeld();
    std::vector<Piece> all;
    do {
      std::vector<Piece> parts;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') parts.push_back(repeated(atom(depth)));
      all.push_back(joined(kSequence, std::move(parts)));
    } while (accept("|"));
    return joined(kEither, std::move(all));
  }

  Index count_or(Index absent) {
    std::uint32_t count = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), count);
    rest_.remove_prefix(end - rest_.data());
    return error == std::errc() ? count : absent;
  }

  Piece repeated(Piece item) {
    const std::size_t sign = rest_.empty() ? std::string_view::npos : std::string_view("?*+{").find(rest_[0]);
    if (sign == std::string_view::npos) return item;
    Index least = take() == '+' ? 1 : 0;
    Index most = sign == 0 ? 1 : Grammar::kAny;
    if (sign == 3) {
      least = count_or(-1);
      most = accept(",") ? count_or(Grammar::kAny) : least;
      if (least < 0 || !accept("}")) throw NotHeld();
    }
    accept("?");  // Laziness does not change whether there is a match.
    if (item.kind == kTerm) return {kTerm, grammar_.repeat(item.term, least, most)};
    if (sign != 0) throw NotHeld();
    return {kEither, {}, {std::move(item), Piece()}};
  }

  Piece atom(int depth) {
    if (accept("^")) return {kStart};
    if (accept("$")) return {kEnd};
    if (accept("(")) return group(depth + 1);
    if (std::string_view("?*+").find(rest_[0]) != std::string_view::npos) throw NotHeld();
    const Class chosen = accept(".")   ? Class{{{'\n', '\n'}}, {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}}.negated()
                         : accept("[") ? bracketed()
                                       : member();
    return {kTerm, character_in(grammar_, is_negated_ ? chosen.maybe : chosen.sure, quoting_)};
  }

  Piece group(int depth) {
    const Piece::Kind kind = accept("?=") ? kAhead : accept("?!") ? kNotAhead : kTerm;
    if (kind == kTerm && (accept("?P<") || accept("?<"))) {
      if (accept("=") || accept("!")) throw NotHeld();
      while (take() != '>') continue;
    } else if (kind == kTerm) {
      accept("?:");
    }
    is_negated_ ^= kind == kNotAhead;
    Piece inner = choices(depth);
    is_negated_ ^= kind == kNotAhead;
    if (!accept(")")) throw NotHeld();
    return kind == kTerm ? std::move(inner) : Piece{kind, {}, {std::move(inner)}};
  }

  Class bracketed() {
    const bool negates = accept("^");
    Class all;
    while (!accept("]")) {
      Class part = member();
      if (part.is_single() && !rest_.starts_with("-]") && accept("-")) {
        const Class last = member();
        if (!last.is_single() || last.sure[0].last < part.sure[0].first) throw NotHeld();
        part = {{{part.sure[0].first, last.sure[0].last}}};
      }
      all.sure.insert(all.sure.end(), part.sure.begin(), part.sure.end());
      all.maybe.insert(all.maybe.end(), part.maybe.begin(), part.maybe.end());
    }
    return negates ? all.negated() : all;
  }

  Class member() {
    if (!accept("\\")) return single(take());
    const char32_t letter = take();
    const auto or_negated = [&](const Class& small) { return letter < 'a' ? small.negated() : small; };
    if (letter == 'd' || letter == 'D') return or_negated({{{'0', '9'}}, all_digits()});
    if (letter == 'w' || letter == 'W') {
      Class word{{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}};
      word.maybe.push_back({0x80, 0x10FFFF});
      return or_negated(word);
    }
    if (letter == 's' || letter == 'S') {
      return or_negated({{{'\t', '\r'}, {' ', ' '}},
                         {{'\t', '\r'},
                          {0x1C, ' '},
                          {0x85, 0x85},
                          {0xA0, 0xA0},
                          {0x1680, 0x1680},
                          {0x2000, 0x200A},
                          {0x2028, 0x2029},
                          {0x202F, 0x202F},
                          {0x205F, 0x205F},
                          {0x3000, 0x3000},
                          {0xFEFF, 0xFEFF}}});
    }
    if (const std::size_t at = std::u32string_view(U"tnvfr").find(letter); at != std::string::npos)
      return single('\t' + at);
    if (letter == 'x' || letter == 'u') return single(hexadecimal(letter == 'x' ? 2 : 4));
    if (letter < 0x80 && std::isalnum(static_cast<int>(letter)) != 0) throw NotHeld();
    return single(letter);
  }

  char32_t hexadecimal(std::size_t digits) {
    std::uint32_t code = 0;
    const std::string hex(rest_.substr(0, digits));
    if (hex.size() < digits || std::from_chars(hex.data(), hex.data() + digits, code, 16).ptr != hex.data() + digits)
      throw NotHeld();
    rest_.remove_prefix(digits);
    return code;
  }

  static bool takes_no_text(const Piece& piece) { return piece.kind >= kStart; }

  // The piece, and then `rest`.
  Term build(const Piece& piece, Term rest, bool at_start) {
    if (++built_ > kMostBuilt) throw NotHeld();
    std::vector<Term> terms;
    switch (piece.kind) {
      case kTerm:
        return grammar_.sequence({piece.term, rest});
      case kStart:
        return at_start ? rest : Term::kNothing;
      case kEnd:
        return grammar_.can_end(rest) ? Term::kEmpty : Term::kNothing;
      case kAhead:
        return grammar_.both(rest, build(piece.parts[0], any_text_, at_start));
      case kNotAhead:
        return grammar_.without(rest, build(piece.parts[0], any_text_, at_start));
      case kEither:
        for (const Piece& part : piece.parts) terms.push_back(build(part, rest, at_start));
        return grammar_.either(terms);
      default:
        const Piece* first_text = std::to_address(std::ranges::find_if_not(piece.parts, takes_no_text));
        for (const Piece& part : std::views::reverse(piece.parts))
          rest = build(part, rest, at_start && &part <= first_text);
        return rest;
    }
  }

  Grammar& grammar_;
  std::string_view rest_;
  Quoting quoting_;
  Term any_;
  Term any_text_;
  bool is_negated_ = false;  // Inside (?!...), where what may match is what must be kept out.
  Index built_ = 0;
};

}  // namespace

std::optional<Term> texts_with_pattern(Grammar& grammar, std::string_view pattern, Quoting quoting) try {
  if (pattern.size() > kLongestPattern) return std::nullopt;
  return RegexReader(grammar, pattern, quoting).read();
} catch (const NotHeld&) {
  return std::nullopt;
}

std::string pattern_of_format(std::string_view format) {
  const std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29))";
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string hex = "[0-9a-fA-F]";
  const std::string host = label + R"((\.)" + label + ")*";
  const std::string in_uri = R"(([\w.~:/?#@!$&'()*+,;=-]|%[0-9A-Fa-f]{2}))";
  if (format.size() == 5 && format.starts_with("uuid") && format.back() >= '1' && format.back() <= '8')
    return fmt::format("^{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-[89abAB]{0}{{3}}-{0}{{12}}$", hex, format.back());
  std::string ipv6 = fmt::format("({0}{{1,4}}:){{7}}{0}{{1,4}}", hex);
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}{{1,4}}(:{0}{{1,4}}){{{1},{2}}})", hex, least - 1, most - 1);
  };
  for (int before = 0; before < 8; ++before)
    ipv6 += fmt::format("|{}::{}{}", groups(before, before), groups(1, 7 - before), before < 7 ? "?" : "");
  const std::map<std::string_view, std::string> patterns = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", R"(P(?=\d|T\d)(\d+Y)?(\d+M)?(\d+W)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?)"},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
      {"hostname", host},
      {"ipv6", "(" + ipv6 + ")"},
      {"email", R"([\w+'-]+(\.[\w+'-]+)*@()" + label + R"(\.)+[A-Za-z]{2,63})"},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      // pydantic gives this format to its HttpUrl too, so only the kind of URI that has a host is written.
      {"uri", "[A-Za-z][A-Za-z0-9+.-]*://" + host + "(:[0-9]{1,4})?([/?#]" + in_uri + "*)?"},
  };
  return patterns.contains(format) ? "^" + patterns.at(format) + "$" : "";
}

}  // namespace gloam
