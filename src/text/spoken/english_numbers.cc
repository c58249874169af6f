#include "text/spoken/english_numbers.h"

#include <fmt/format.h>

#include <array>

#include "text/spoken/rules.h"

namespace gloam::english {
namespace {

constexpr std::array kSmall = {"zero",     "one",     "two",     "three",     "four",     "five",    "six",
                               "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
                               "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
constexpr std::array kTens = {"", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"};
constexpr std::array<std::pair<std::int64_t, const char*>, 5> kScales = {{{1'000'000'000'000, "trillion"},
                                                                          {1'000'000'000, "billion"},
                                                                          {1'000'000, "million"},
                                                                          {1000, "thousand"},
                                                                          {100, "hundred"}}};
constexpr std::size_t kMostDigits = 15;
constexpr std::size_t kMostUngroupedDigits = 10;

}  // namespace

std::string cardinal(std::int64_t number) {
  for (const auto& [scale, name] : kScales) {
    if (number < scale) continue;
    const std::int64_t rest = number % scale;
    return fmt::format("{} {}{}", cardinal(number / scale), name,
                       rest == 0 ? "" : (rest < 100 ? " and " : " ") + cardinal(rest));
  }
  if (number < 20) return kSmall.at(number);
  return kTens.at(number / 10) + (number % 10 == 0 ? "" : " " + cardinal(number % 10));
}

std::string ordinal(std::int64_t number) {
  static const WordTable kEndings = {{"one", "first"},    {"two", "second"}, {"three", "third"},    {"five", "fifth"},
                                     {"eight", "eighth"}, {"nine", "ninth"}, {"twelve", "twelfth"}, {"ty", "tieth"}};
  const std::string words = cardinal(number);
  for (const auto& [ending, replacement] : kEndings) {
    if (words.ends_with(ending)) return words.substr(0, words.size() - ending.size()).append(replacement);
  }
  return words + "th";
}

std::string year(std::int64_t number) {
  if (number < 1000 || number % 1000 < 10) return cardinal(number);
  const std::int64_t rest = number % 100;
  return cardinal(number / 100) + (rest == 0 ? " hundred" : (rest < 10 ? " oh " : " ") + cardinal(rest));
}

std::string digit_by_digit(std::string_view digits) {
  std::string words;
  for (const char digit : digits_in(digits)) words.append(words.empty() ? "" : " ").append(kSmall.at(digit - '0'));
  return words;
}

std::string number(std::string_view written) {
  const std::size_t point = written.find('.');
  const std::string whole = digits_in(written.substr(0, point));
  const std::size_t most =
      written.find(',') != std::string_view::npos || whole.ends_with("000") ? kMostDigits : kMostUngroupedDigits;
  std::string words = whole.starts_with('0') || whole.size() > most || whole.empty() ? digit_by_digit(whole)
                                                                                     : cardinal(value_of(whole));
  return point == std::string_view::npos ? words : words + " point " + digit_by_digit(written.substr(point));
}

}  // namespace gloam::english
