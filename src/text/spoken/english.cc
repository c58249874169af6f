#include "text/spoken/english.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "text/spoken/english_abbreviations.h"
#include "text/spoken/english_context.h"
#include "text/spoken/english_notation.h"
#include "text/spoken/english_numbers.h"
#include "text/spoken/roman_numerals.h"
#include "text/spoken/rules.h"
#include "text/unicode.h"

namespace gloam::english {
namespace {

struct Noun {
  std::string_view one;
  std::string_view many;

  std::string_view after(std::string_view amount) const { return amount == "1" ? one : many; }
};

struct Currency {
  Noun whole;
  Noun part;
};

const std::map<std::string_view, Currency> kCurrencies = {{"$", {{"dollar", "dollars"}, {"cent", "cents"}}},
                                                          {"£", {{"pound", "pounds"}, {"penny", "pence"}}},
                                                          {"€", {{"euro", "euros"}, {"cent", "cents"}}},
                                                          {"¥", {{"yen", "yen"}}},
                                                          {"₹", {{"rupee", "rupees"}, {"paisa", "paise"}}}};

// clang-format off
const std::map<std::string_view, Noun> kUnits = {
    {"%", {"percent", "percent"}}, {"‰", {"per mille", "per mille"}}, {"¢", {"cent", "cents"}},
    {"$", {"dollar", "dollars"}}, {"£", {"pound", "pounds"}},
    {"€", {"euro", "euros"}}, {"USD", {"dollar", "dollars"}}, {"EUR", {"euro", "euros"}},
    {"°", {"degree", "degrees"}}, {"°C", {"degree celsius", "degrees celsius"}},
    {"°F", {"degree fahrenheit", "degrees fahrenheit"}},
    {"km", {"kilometer", "kilometers"}}, {"m", {"meter", "meters"}}, {"cm", {"centimeter", "centimeters"}},
    {"mm", {"millimeter", "millimeters"}}, {"nm", {"nanometer", "nanometers"}}, {"mi", {"mile", "miles"}},
    {"ft", {"foot", "feet"}}, {"yd", {"yard", "yards"}},
    {"m²", {"square meter", "square meters"}}, {"km²", {"square kilometer", "square kilometers"}},
    {"m³", {"cubic meter", "cubic meters"}},
    {"kg", {"kilogram", "kilograms"}}, {"g", {"gram", "grams"}}, {"mg", {"milligram", "milligrams"}},
    {"lb", {"pound", "pounds"}}, {"lbs", {"pound", "pounds"}}, {"oz", {"ounce", "ounces"}},
    {"L", {"liter", "liters"}}, {"ml", {"milliliter", "milliliters"}}, {"mL", {"milliliter", "milliliters"}},
    {"km/h", {"kilometer per hour", "kilometers per hour"}}, {"mph", {"mile per hour", "miles per hour"}},
    {"m/s", {"meter per second", "meters per second"}},
    {"h", {"hour", "hours"}}, {"hr", {"hour", "hours"}}, {"hrs", {"hour", "hours"}}, {"min", {"minute", "minutes"}},
    {"s", {"second", "seconds"}}, {"sec", {"second", "seconds"}}, {"ms", {"millisecond", "milliseconds"}},
    {"Hz", {"hertz", "hertz"}}, {"kHz", {"kilohertz", "kilohertz"}}, {"MHz", {"megahertz", "megahertz"}},
    {"GHz", {"gigahertz", "gigahertz"}}, {"dB", {"decibel", "decibels"}},
    {"KB", {"kilobyte", "kilobytes"}}, {"kB", {"kilobyte", "kilobytes"}}, {"MB", {"megabyte", "megabytes"}},
    {"GB", {"gigabyte", "gigabytes"}}, {"TB", {"terabyte", "terabytes"}},
    {"KiB", {"kibibyte", "kibibytes"}}, {"MiB", {"mebibyte", "mebibytes"}}, {"GiB", {"gibibyte", "gibibytes"}},
    {"μm", {"micrometer", "micrometers"}}, {"μs", {"microsecond", "microseconds"}}, {"μg", {"microgram", "micrograms"}},
    {"ns", {"nanosecond", "nanoseconds"}}, {"cm²", {"square centimeter", "square centimeters"}}, {"Ω", {"ohm", "ohms"}},
    {"V", {"volt", "volts"}}, {"W", {"watt", "watts"}}, {"kW", {"kilowatt", "kilowatts"}},
    {"kWh", {"kilowatt hour", "kilowatt hours"}}};

const WordTable kSymbols = {
    {"&", "and"}, {"@", "at"}, {"+", "plus"}, {"=", "equals"}, {"×", "times"}, {"÷", "divided by"},
    {"±", "plus or minus"}, {"%", "percent"}, {"°", "degrees"}, {"²", "squared"}, {"³", "cubed"}};

const WordTable kMultipliers = {
    {"k", "thousand"}, {"K", "thousand"}, {"m", "million"}, {"M", "million"}, {"B", "billion"}, {"bn", "billion"},
    {"T", "trillion"}, {"tn", "trillion"}};

constexpr std::array<std::string_view, 12> kMonths = {
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December"};
// clang-format on

// Each starts where a number starts and takes all of it, so that no long run of digits is scanned twice.
const std::string kNumber =
    R"((?<![0-9])(?<![0-9][.,])((?:[0-9]{1,3}(?:,[0-9]{3}(?![0-9]))++|[0-9]++)(?:\.[0-9]++)?+))";
const std::string kStart = R"((?<![\w.,/-]))";
const std::string kEnd = R"((?![\w%/]|[.,:-][0-9]))";
const std::string kDay = "(3[01]|[12][0-9]|0?[1-9])(?:st|nd|rd|th)?";
const std::string kYear = "(1[1-9][0-9]{2}|20[0-9]{2})";
const std::string kMonth =
    R"(\b(January|February|March|April|May|June|July|August|September|October|November|December|)"
    R"((?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b(?:\.(?= [0-9]))?))";
// Words that start sentences, and no names.
const std::string kOpener = R"((?:The|An?|I[nft]?|He|She|We|You|The[nyr]e?|This|That|And|But|So)\b)";
const std::string kMeridiem = R"(([AaPp])\.?[Mm]\b)" + kInnerStop;

std::string_view month_named(std::string_view name) {
  return *std::ranges::find(kMonths, name.substr(0, 3), [](std::string_view month) { return month.substr(0, 3); });
}

std::string then_year(std::string_view digits) { return digits.empty() ? "" : ", " + year(value_of(digits)); }

std::string date(std::int64_t month, std::int64_t day, std::string_view year_digits) {
  return fmt::format("{} {}{}", kMonths.at(month - 1), ordinal(day), then_year(year_digits));
}

std::string telephone(Groups found) {
  static const Rule kGroups(R"([^0-9]*+([0-9]++))", [](Groups group) {
    return (group[0].starts_with('+') ? "plus " : ", ") + digit_by_digit(group[1]);
  });
  const std::string words = apply_rules({&kGroups, 1}, found[0]);
  return words.starts_with(',') ? words.substr(1) : words;
}

std::string time_of_day(Groups found) {
  const std::int64_t hours = value_of(found[1]);
  const std::int64_t minutes = value_of(found[2]);
  std::string words = cardinal(hours);
  if (minutes > 0) words += (minutes < 10 ? " oh " : " ") + cardinal(minutes);
  if (minutes == 0 && found[4].empty()) words += hours >= 1 && hours <= 12 ? " o'clock" : " hundred";
  if (const std::int64_t seconds = value_of(found[3]); seconds > 0)
    words += fmt::format(" and {} second{}", cardinal(seconds), seconds > 1 ? "s" : "");
  return found[4].empty() ? words : fmt::format("{} {} m", words, found[4]);
}

std::string money(Groups found) {
  const Currency& currency = kCurrencies.at(found[1]);
  const std::string_view amount = found[2];
  if (!found[3].empty() || !found[4].empty()) {
    return fmt::format(" {} {} {}", number(amount), found[3].empty() ? kMultipliers.at(found[4]) : found[3],
                       currency.whole.many);
  }
  const std::size_t point = amount.find('.');
  if (point == std::string_view::npos || point + 3 != amount.size() || currency.part.one.empty())
    return fmt::format(" {} {} ", number(amount), currency.whole.after(amount));
  const std::string_view whole = amount.substr(0, point);
  const std::string cents = std::to_string(value_of(amount.substr(point)));
  std::string first = fmt::format(" {} {} ", number(whole), currency.whole.after(whole));
  if (cents == "0") return first;
  return fmt::format("{} {} {} ", whole == "0" ? "" : first + "and", number(cents), currency.part.after(cents));
}

std::string fraction(Groups found) {
  const std::int64_t top = value_of(found[2]);
  const std::int64_t bottom = value_of(found[3]);
  if (top >= bottom)
    return fmt::format("{} {} {} {}", found[1], cardinal(top), top == bottom ? "" : "over", cardinal(bottom));
  const std::string part = bottom == 2 ? "half" : bottom == 4 ? "quarter" : ordinal(bottom);
  const bool is_mixed = !found[1].empty();
  return fmt::format("{} {} {}{}", is_mixed ? std::string(found[1]) + " and" : "",
                     is_mixed && top == 1 && bottom < 8 ? "a" : cardinal(top), part, top > 1 ? "s" : "");
}

std::string decade(Groups found) {
  const std::string words = year(value_of(found[1]));
  return words.ends_with('y') ? words.substr(0, words.size() - 1) + "ies" : words + "s";
}

std::vector<Rule> make_rules() {
  const std::string currency = "(" + any_key_of(kCurrencies) + ")";
  const std::string unit = "(" + any_key_of(kUnits) + ")";
  const std::string suffix =
      "(?: ?(?:" + any_key_of(kUnits) + "|" + any_key_of(kMultipliers) + "|thousand|[mb]illion|trillion)|st|nd|rd|th)";
  return {
      whole_text_rule(spell_notation),
      whole_text_rule(spell_abbreviations),
      whole_text_rule(spell_roman_numerals),

      // Stops that end no sentence.
      {R"(\bhttps?://)", ""},
      {R"((?<=\w)\.(?=(?:com|org|net|edu|gov|io|ai|co|uk|cn)\b)|(?<=\bwww)\.)", " dot "},
      {R"(\b(?![AP]\.M\.)(\p{Lu})\.(?=\p{Lu}\.))", "$1 "},
      {R"((?<=\b\p{Lu} \p{Lu})\.(?= [\p{Ll}0-9]))", ""},
      {R"((?<=(?<![\w°.'])[A-HJ-Z])\.(?= (?!)" + kOpener + R"()\p{Lu}))", ""},

      // What later rules would take for something else.
      {kStart + "(24/7|9/11)" + kEnd, [](Groups g) { return g[1] == "9/11" ? "9 11" : "24 7"; }},
      {kStart + R"((1[0-2]|[1-9])\.([0-5][0-9])(?= ?[AaPp]\.?[Mm]\b))", "$1:$2"},
      {"[0-9](?:st|nd|rd|th)?\\K ?- ?(?=" + kMonth + " [0-9])", " to "},
      {"[0-9]" + suffix + "\\K ?[-~] ?(?=" + currency + "?[0-9])", " to "},
      {"[0-9]" + suffix + R"(?\K/(?=\p{Ll}{2}))", " per "},
      {R"(\bper )" + unit + R"((?![\w']))", [](Groups g) { return fmt::format("per {}", kUnits.at(g[1]).one); }},
      {R"((?<=[0-9])m(?= (?:people|users|viewers|customers|homes|jobs|copies|units|barrels|tons|tonnes|years)\b))",
       " million"},
      {R"((?<![\w%])(?<![\w%] )~(?=[0-9])|(?<=\p{L}{3} )~(?=[0-9]))", "about "},

      // Dates, telephones and times, whose dashes and colons are not arithmetic.
      {kStart + "([0-9]{4})[-/](1[0-2]|0?[1-9])[-/]" + kDay + kEnd,
       [](Groups g) { return date(value_of(g[2]), value_of(g[3]), g[1]); }},
      {kStart + "(1[0-2]|0?[1-9])/" + kDay + "/([0-9]{4}|[0-9]{2})" + kEnd,
       [](Groups g) { return date(value_of(g[1]), value_of(g[2]), g[3]); }},
      {kStart + kDay + "[/.](1[0-2]|0?[1-9])[/.]([0-9]{4})" + kEnd,
       [](Groups g) { return date(value_of(g[2]), value_of(g[1]), g[3]); }},
      {kMonth + " " + kDay + "(?:-" + kDay + ")?(?:,? ([0-9]{4}))?" + kEnd,
       [](Groups g) {
         return fmt::format("{} {}{}{}", month_named(g[1]), ordinal(value_of(g[2])),
                            g[3].empty() ? "" : " to " + ordinal(value_of(g[3])), then_year(g[4]));
       }},
      {kStart + "(?:[Tt]he )?" + kDay + "(?: of)? " + kMonth + R"(\b(?:,? ([0-9]{4}))" + kEnd + ")?",
       [](Groups g) {
         return fmt::format("the {} of {}{}", ordinal(value_of(g[1])), month_named(g[2]), then_year(g[3]));
       }},
      {kStart +
           R"((?:(?:\+?1[-. ])?(?:\([0-9]{3}\) ?|[0-9]{3}[-.])[0-9]{3}[-.][0-9]{4}|[0-9]{3}-[0-9]{2}-[0-9]{4}|)"
           R"((?![0-9]{2}0-[0-9]{2}00)[0-9]{3}-[0-9]{4}|\+(?=(?:[ ()-]*+[0-9]){8})[0-9]{1,15}(?:[ ()-]{1,2}[0-9]{1,8}){0,6}))" +
           kEnd,
       telephone},
      {R"(\b([Cc]all|[Dd]ial|extension|PIN|ZIP|(?i:zip|area) code|[Ff]light(?: [A-Z]{2})?) ([0-9]{3,15}))" + kEnd,
       [](Groups g) { return fmt::format("{} {}", g[1], digit_by_digit(g[2])); }},
      {kStart + kYear + " ?- ?(?:" + kYear + "|([0-9]{2}))" + kEnd,
       [](Groups g) { return fmt::format("{} to {}", year(value_of(g[1])), year(value_of(g[2]) + value_of(g[3]))); }},

      // A dash is a subtraction before an equals sign, and otherwise a range.
      {R"((?<=[0-9]) ?- ?(?=[0-9][0-9., +*×÷-]{0,40}=))", " minus "},
      {currency + kNumber + " ?- ?" + currency + "?" + kNumber, "$2 to $1$4"},
      {R"((?<=[0-9%]|[0-9][ap]m|[0-9] [ap]m)(?:[-~]| [-~] )(?=-?[0-9]))", " to "},
      {R"((?<![\w)-])-(?=\.?[0-9]|)" + currency + "[0-9])", " minus "},
      {R"((?<![0-9:])(2[0-4]|[01]?[0-9]):([0-5][0-9])(?::([0-5][0-9]))?(?![0-9])(?: ?)" + kMeridiem + ")?",
       time_of_day},
      {kStart + "(1[0-2]|[1-9]) ?" + kMeridiem, "$1 $2 m"},
      {R"((?<=[0-9]):(?=[0-9]))", " to "},
      {R"((?<![\w.])\.(?=[0-9]))", "0."},

      // Amounts.
      {currency + " ?" + kNumber + R"((?: (thousand|million|billion|trillion)\b|()" + any_key_of(kMultipliers) +
           R"()\b)?)",
       money},
      {R"((?<![\w.,])([0-9]{3}0)'?s\b)", decade},
      {R"((?:'|\b(?i:the|my|your|his|her|our|their|early|mid|late|and|[a-z]+ies to)[ -])\K([1-9]0)s\b)", decade},
      {R"((?<!\p{L}))" + kNumber + " ?" + unit + R"((?![\w']))",
       [](Groups g) { return fmt::format("{} {}", number(g[1]), kUnits.at(g[2]).after(g[1])); }},
      {R"((?<![0-9.,])([0-9]{1,3}(?:,[0-9]{3}){1,3}|[0-9]{1,12})(?i:st|nd|rd|th)\b)",
       [](Groups g) { return ordinal(value_of(g[1])); }},
      {kStart + "(?:([0-9]{1,6}) )?([0-9]{1,4})/([1-9][0-9]{0,3})" + kEnd, fraction},
      {R"((?<![0-9.])[0-9]++(?:\.[0-9]++){2,}+)",
       [](Groups g) {
         static const Rule kPoint(R"(\.)", " point ");
         return apply_rules({&kPoint, 1}, g[0]);
       }},

      // Four digits are a year after a word that suggests one; and in recent times, unless they count something.
      {R"(\b(?i:between) \K)" + kYear + " and " + kYear + kEnd,
       [](Groups g) { return fmt::format("{} and {}", year(value_of(g[1])), year(value_of(g[2]))); }},
      {"(" + kMonth + R"(,?|\b(?i:in|born|died|since|until|till|during|circa|year|from|by|before|after|early|late)) )" +
           kYear + kEnd + R"((?! (?!was|has|is|as|his)\p{Ll}+s\b))",
       [](Groups g) { return fmt::format("{} {}", g[2].empty() ? g[1] : month_named(g[2]), year(value_of(g[3]))); }},
      // An estimate of a count would be round.
      {R"(\b(?i:about|around) \K(?![0-9]{3}0))" + kYear + kEnd + "(?=[,.;)]|$)",
       [](Groups g) { return year(value_of(g[1])); }},
      {kStart + "(1[89][0-9]{2}|20[0-9]{2})" + kEnd +
           R"((?! (?:people|men|women|children|(?!was|has|is|as|his)\p{Ll}+s)\b))",
       [](Groups g) { return year(value_of(g[1])); }},

      {R"((?<=[0-9]) ?x ?(?=[0-9])|(?<=[0-9)]) ?\* ?(?=[0-9(])|(?<=\w) \* (?=\w))", " times "},
      // Stops inside the names of files and hosts, as in "main.cc" and ".gitignore".
      {R"((?<![\w.])(\p{Ll})\.(\p{Ll})\.(?!\w))", "$1 $2 "},
      {R"((?<=[0-9])\.(?=x\b)|(?<=\b\p{Lu})\.(?=[0-9]))", " point "},
      {R"((?<=\w)\.(?!)" + kCommonWord + R"()(?=\p{Ll})|(?<![^ (`"'/*])\.(?=\p{Ll}|NET\b)|(?<=\w)\.(?=NET\b))",
       " dot "},
      {kNumber, [](Groups g) { return " " + number(g[1]) + " "; }},
      {"[0-9]++", [](Groups g) { return " " + number(g[0]) + " "; }},
      rule_from(kSymbols, " "),

      {"。", "."},
      // Apostrophes stay inside words.
      {R"((?<!\p{L})'|'(?!\p{L}))", ""},
      {R"(["“”()\[\]{}*`](?=\W|$))", ""},
      {R"([^\p{L}\p{M}\p{Co}.,!?':;]++)", " "},
      {R"( ?([.,!?:;]) ?)", "$1 "},
  };
}

}  // namespace

std::string spell_out(std::string_view text) {
  static const std::vector<Rule> kRules = make_rules();
  return apply_rules(kRules, text);
}

}  // namespace gloam::english
