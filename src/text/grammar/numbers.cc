#include "text/grammar/numbers.h"

#include <array>
#include <charconv>
#include <cmath>

#include "text/grammar/characters.h"

namespace gloam {
namespace {

using enum Term;

constexpr int kWholeDigits = 18;
constexpr std::size_t kFractionDigits = 20;
constexpr Index kTooLarge = 1'000'000'000'000'000'000;

struct Decimal {
  bool is_negative;
  Index whole;
  std::string fraction;  // With no zero at its end.
};

// A parser rounds to the nearest double, so an open bound on a fraction has to move in by a whole one.
Decimal decimal_of(const NumberBound& bound, bool is_whole) {
  double number = bound.value.get<double>();
  if (std::abs(number) >= kTooLarge) return {number < 0, kTooLarge, ""};
  if (bound.value.is_number_integer() && (is_whole || !bound.is_exclusive))
    return {number < 0, std::abs(bound.value.get<Index>()), ""};
  if (bound.is_exclusive && !is_whole) number = std::nextafter(number, bound.is_upper ? -HUGE_VAL : HUGE_VAL);
  std::array<char, 400> buffer{};
  const std::string digits(buffer.data(),
                           std::to_chars(buffer.begin(), buffer.end(), std::abs(number), std::chars_format::fixed).ptr);
  return {number < 0, std::stoll(digits), digits.substr(std::min(digits.find('.'), digits.size() - 1) + 1)};
}

class Numbers {
 public:
  explicit Numbers(Grammar& grammar)
      : grammar_(grammar), digit_(grammar.bytes('0', '9')), digits_(grammar.repeat(digit_)) {}

  Term magnitudes(bool is_whole) {
    const Term fraction = grammar_.sequence({grammar_.literal("."), grammar_.repeat(digit_, 1, kFractionDigits)});
    return grammar_.sequence({wholes_from(0), is_whole ? kEmpty : grammar_.optional(fraction)});
  }

  Term exponents() {
    return grammar_.optional(grammar_.sequence(
        {grammar_.one_of("eE"), grammar_.optional(grammar_.one_of("+-")), grammar_.repeat(digit_, 1, 2)}));
  }

  // These two also match some texts that are not numbers.
  Term above(const Decimal& bound) {
    // Built from the last digit, after which anything but zeros is more.
    const std::string fraction = bound.fraction.substr(0, kFractionDigits + 1);
    Term rest = grammar_.sequence({digits_, grammar_.bytes('1', '9'), digits_});
    for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
      rest = grammar_.either({grammar_.sequence({grammar_.bytes(*digit, *digit), rest}),
                              grammar_.sequence({grammar_.bytes(*digit + 1, '9'), digits_})});
    }
    const Term any_fraction = grammar_.optional(grammar_.sequence({grammar_.literal("."), digits_}));
    return grammar_.either({grammar_.sequence({wholes_from(bound.whole + 1), any_fraction}),
                            grammar_.sequence({grammar_.literal(fmt::format("{}.", bound.whole)), rest})});
  }

  Term at_or_above(const Decimal& bound) {
    const Term zeros =
        grammar_.sequence({grammar_.literal("." + bound.fraction), grammar_.repeat(grammar_.literal("0"))});
    const Term whole = grammar_.literal(std::to_string(bound.whole));
    return grammar_.either(
        {above(bound), grammar_.sequence({whole, bound.fraction.empty() ? grammar_.optional(zeros) : zeros})});
  }

  // A state for each remainder.
  Term multiples_of(Index divisor) {
    std::vector<Term> states(divisor);
    for (Index remainder = 0; remainder < divisor; ++remainder)
      states[remainder] = grammar_.declare(remainder == 0 ? 0 : 1);
    for (Index remainder = 0; remainder < divisor; ++remainder) {
      std::vector<Term> steps = {remainder == 0 ? kEmpty : kNothing};
      for (int digit = 0; digit < 10; ++digit)
        steps.push_back(
            grammar_.sequence({grammar_.bytes('0' + digit, '0' + digit), states[(remainder * 10 + digit) % divisor]}));
      grammar_.define(states[remainder], grammar_.either(steps));
    }
    return states[0];
  }

 private:
  Term wholes_from(Index least) {
    if (least >= kTooLarge) return kNothing;
    const auto places = static_cast<int>(std::to_string(least).size());
    const auto digits = [&](int /*place*/, int low, int high) { return grammar_.bytes('0' + low, '0' + high); };
    return grammar_.either(
        {numerals(grammar_, least, std::stoll(std::string(places, '9')), 10, places, digits),
         grammar_.sequence({grammar_.bytes('1', '9'), grammar_.repeat(digit_, places, kWholeDigits - 1)})});
  }

  Grammar& grammar_;
  Term digit_;
  Term digits_;
};

}  // namespace

Term json_number(Grammar& grammar, const std::vector<NumberBound>& bounds, Index divisor) {
  Numbers numbers(grammar);
  const bool is_whole = divisor > 0;
  Term all = numbers.magnitudes(is_whole);
  if (divisor > 1) all = grammar.both(all, numbers.multiples_of(divisor));
  if (bounds.empty())
    return grammar.sequence({grammar.optional(grammar.literal("-")), all, is_whole ? kEmpty : numbers.exponents()});

  const auto with_sign = [&](bool is_negative) {
    Term magnitudes = is_negative ? grammar.both(all, numbers.above({})) : all;
    for (const NumberBound& bound : bounds) {
      const Decimal limit = decimal_of(bound, is_whole);
      const bool caps = bound.is_upper != is_negative;  // The magnitude.
      const bool is_open = bound.is_exclusive && is_whole;
      if (limit.is_negative != is_negative) {
        if (caps) return kNothing;
      } else {
        const Term beyond = caps == is_open ? numbers.at_or_above(limit) : numbers.above(limit);
        magnitudes = caps ? grammar.without(magnitudes, beyond) : grammar.both(magnitudes, beyond);
      }
    }
    return grammar.sequence({grammar.literal(is_negative ? "-" : ""), magnitudes});
  };
  return grammar.either({with_sign(false), with_sign(true)});
}

}  // namespace gloam
