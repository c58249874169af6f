#include "text/grammar/characters.h"

#include <algorithm>

namespace gloam {
namespace {

constexpr char32_t kLastCharacter = 0x10FFFF;

// Calls visit(first, last) for the part of a range that lies within bounds, if there is one.
template <class Visit>
void within(CharacterRange range, char32_t least, char32_t most, const Visit& visit) {
  if (range.first <= most && range.last >= least) visit(std::max(range.first, least), std::min(range.last, most));
}

void add_utf8(Grammar& grammar, CharacterRange range, std::vector<Term>& forms) {
  struct Form {
    char32_t least;
    char32_t most;
    int bytes;
    int lead;
  };
  for (const Form form : {Form{0, 0x7F, 1, 0},
                          {0x80, 0x7FF, 2, 0xC0},
                          {0x800, 0xD7FF, 3, 0xE0},
                          {0xE000, 0xFFFF, 3, 0xE0},
                          {0x10000, kLastCharacter, 4, 0xF0}}) {
    within(range, form.least, form.most, [&](Index first, Index last) {
      forms.push_back(numerals(grammar, first, last, 64, form.bytes, [&](int place, int low, int high) {
        const int base = place == form.bytes - 1 ? form.lead : 0x80;
        return grammar.bytes(base + low, base + high);
      }));
    });
  }
}

Term unicode_escapes(Grammar& grammar, Index first, Index last) {
  const auto hex_digits = [&](int /*place*/, int low, int high) {
    const auto letters = [&](char a) { return grammar.bytes(a + std::max(low - 10, 0), a + high - 10); };
    return grammar.either({grammar.bytes('0' + low, '0' + std::min(high, 9)), letters('a'), letters('A')});
  };
  return grammar.sequence({grammar.literal("\\u"), numerals(grammar, first, last, 16, 4, hex_digits)});
}

void add_json(Grammar& grammar, CharacterRange range, std::vector<Term>& forms) {
  const auto as_it_is = [&](char32_t first, char32_t last) { add_utf8(grammar, {first, last}, forms); };
  within(range, ' ', '"' - 1, as_it_is);
  within(range, '"' + 1, '\\' - 1, as_it_is);
  within(range, '\\' + 1, kLastCharacter, as_it_is);
  for (const std::string_view pair : {"\"\"", "\\\\", "//", "\bb", "\ff", "\nn", "\rr", "\tt"})
    within(range, pair[0], pair[0],
           [&](Index, Index) { forms.push_back(grammar.literal(std::string{'\\', pair[1]})); });
  const auto escaped = [&](Index first, Index last) { forms.push_back(unicode_escapes(grammar, first, last)); };
  within(range, 0, 0xD7FF, escaped);
  within(range, 0xE000, 0xFFFF, escaped);
  within(range, 0x10000, kLastCharacter, [&](Index first, Index last) {
    forms.push_back(numerals(grammar, first - 0x10000, last - 0x10000, 1024, 2, [&](int place, int low, int high) {
      const int surrogates = place == 1 ? 0xD800 : 0xDC00;
      return unicode_escapes(grammar, surrogates + low, surrogates + high);
    }));
  });
}

}  // namespace

CharacterSet complement_of(CharacterSet set) {
  std::ranges::sort(set);
  CharacterSet others;
  char32_t next = 0;
  for (const auto [first, last] : set) {
    if (first > next) others.push_back({next, first - 1});
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCharacter) others.push_back({next, kLastCharacter});
  return others;
}

Term character_in(Grammar& grammar, const CharacterSet& set, Quoting quoting) {
  std::vector<Term> forms;
  for (const CharacterRange range : set) (quoting == Quoting::kJson ? add_json : add_utf8)(grammar, range, forms);
  return grammar.either(forms);
}

Term any_character(Grammar& grammar, Quoting quoting) { return character_in(grammar, complement_of({}), quoting); }

Term numerals(Grammar& grammar, Index first, Index last, int radix, int places, const DigitTerms& digits) {
  if (places == 0) return Term::kEmpty;
  Index unit = 1;
  for (int place = 1; place < places; ++place) unit *= radix;
  const auto led_by = [&](Index low, Index high, Index rest_first, Index rest_last) {
    if (low > high) return Term::kNothing;
    return grammar.sequence({digits(places - 1, static_cast<int>(low), static_cast<int>(high)),
                             numerals(grammar, rest_first, rest_last, radix, places - 1, digits)});
  };
  const Index low = first / unit;
  const Index high = last / unit;
  if (low == high) return led_by(low, high, first % unit, last % unit);
  const Index whole_low = ceil_div(first, unit);
  const Index whole_high = (last + 1) / unit - 1;
  return grammar.either({led_by(low, whole_low - 1, first % unit, unit - 1), led_by(whole_low, whole_high, 0, unit - 1),
                         led_by(whole_high + 1, high, 0, last % unit)});
}

}  // namespace gloam
