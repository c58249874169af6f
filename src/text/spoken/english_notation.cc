#include "text/spoken/english_notation.h"

#include <fmt/format.h>

#include "text/spoken/english_numbers.h"
#include "text/spoken/rules.h"

namespace gloam::english {
namespace {

// clang-format off
const WordTable kOperators = {
    {"≤", "is less than or equal to"}, {"≥", "is greater than or equal to"}, {"≠", "does not equal"},
    {"≈", "is about"}, {"≪", "is much less than"}, {"≫", "is much greater than"}, {"≡", "is equivalent to"},
    {"∝", "is proportional to"}, {"∈", "is in"}, {"∉", "is not in"}, {"⊂", "is a subset of"}, {"⊆", "is a subset of"},
    {"∪", "union"}, {"∩", "intersection"}, {"∀", "for all"}, {"∃", "there exists"}, {"∴", "therefore"},
    {"√", "the square root of"}, {"∑", "the sum of"}, {"∏", "the product of"}, {"∫", "the integral of"},
    {"∂", "partial"}, {"∞", "infinity"}, {"→", "to"}, {"⇒", "implies"}, {"&&", "and"}, {"♯", "sharp"}, {"♭", "flat"},
    {"§", "section"}, {"§§", "sections"}, {"¶", "paragraph"}, {"©", "copyright"}};

const WordTable kGreekLetters = {
    {"α", "alpha"}, {"β", "beta"}, {"γ", "gamma"}, {"Γ", "gamma"}, {"δ", "delta"}, {"Δ", "delta"}, {"ε", "epsilon"},
    {"ζ", "zeta"}, {"η", "eta"}, {"θ", "theta"}, {"Θ", "theta"}, {"κ", "kappa"}, {"λ", "lambda"}, {"Λ", "lambda"},
    {"μ", "mu"}, {"ν", "nu"}, {"ξ", "xi"}, {"π", "pi"}, {"Π", "pi"}, {"ρ", "rho"}, {"σ", "sigma"}, {"Σ", "sigma"},
    {"τ", "tau"}, {"φ", "phi"}, {"Φ", "phi"}, {"χ", "chi"}, {"ψ", "psi"}, {"Ψ", "psi"}, {"ω", "omega"}, {"Ω", "omega"}};
// clang-format on

std::string hexadecimal(Groups found) {
  std::string words = "zero x";
  for (const char digit : found[1]) words += " " + (digit <= '9' ? cardinal(digit - '0') : std::string(1, digit));
  return words;
}

std::vector<Rule> make_rules() {
  const std::string variable = R"((?<![\w'])\p{L}(?![\w']))";
  const std::string amount = R"([-$£€¥]?\.?[0-9])";
  return {
      {R"(\b[A-GJ]\K#(?![\p{L}#]{2}))", " sharp "},
      {R"(\b0[xX]([0-9A-Fa-f]{1,16})\b)", hexadecimal},
      {R"((?<![\w.#])([0-9]{1,9}(?:\.[0-9]{1,20})?)[eE]\+?(-?)0?([0-9]{1,3})\b)", "$1 times 10^$2$3"},
      {R"((?<=[\w)])(?:\^|(?<=[0-9])\*\*(?=-?[0-9])|(?<=\b\p{L})\*\*(?=[0-9]))(?=[({]?-?\w))", " to the power of "},
      {R"(\b(?i:copyright) \K(?:\([Cc]\)|©))", ""},

      // Angle brackets and arrows are no comparisons.
      {R"(<([\p{L}/|][\w./|@:*#?=%~+-]{0,200}+(?:,? \p{L}[\w.']{0,40}+){0,12}+)>(?![0-9=]|\p{L}\b))", " $1 "},
      {R"((?<=[\w)] |[\w)])(?:--?|=)>(?= ?[^\s>]))", " to "},
      {R"(<-++(?![0-9])|(?<!-)-++>|<{3,}+|>{3,}+)", " "},
      {R"((?<=\w )<<(?= [0-9])|(?<=[0-9])<<(?=[0-9]))", " shifted left by "},
      {R"((?<=\w )>>(?= [0-9])|(?<=[0-9])>>(?=[0-9]))", " shifted right by "},
      {"<<|>>", " "},
      {"===?", "="},
      {R"((?<=[\w)] )\|\|(?= [\w(!]))", "or"},
      {R"((?<=\w)::(?=\w))", " "},
      {R"(`[\w.]{1,100}+(?=[`(]))",
       [](Groups code) {
         static const Rule kDot(R"((?<=\w)\.(?=\p{L}))", " dot ");
         return apply_rules({&kDot, 1}, code[0]);
       }},
      {R"((?<=\p{Ll}{3})\(s\))", "s"},

      // After a word, as in "in <5 minutes", a sign that touches its amount has no verb.
      {R"((?:^|[(,:] ?|\p{L}{2} )\K([<>≤≥])(?=)" + amount + ")",
       [](Groups found) {
         static const WordTable kBounds = {{"<", "less than"}, {">", "more than"}, {"≤", "at most"}, {"≥", "at least"}};
         return fmt::format("{} ", kBounds.at(found[1]));
       }},
      // A path through menus, such as "File > Save".
      {R"(\b\p{Lu}\p{Ll}{1,20}+(?: \p{Ll}{1,20}+)?\K >(?= \p{Lu}\p{L}))", ","},
      {R"((?<=[\w)\]%²³∞]|[\w)\]%²³∞] )<(?= ?(?:[\w(√∞]|)" + amount + "))", " is less than "},
      {R"((?<=[\w)\]%²³] )>(?= [\w(√]| ?)" + amount + R"()|(?<=[\w)\]%²³])>(?=[\w(√]|)" + amount + ")",
       " is greater than "},

      // Between words these signs are punctuation, so they need a number or a single letter on each side.
      {"(?![aAI] - [aAI] )" + variable + R"(\K - (?=[0-9]|)" + variable + R"((?! \p{L}{4}))|\b[nkxy]\K-(?=[0-9]))",
       " minus "},
      {"(?:[0-9)]|" + variable + R"()\K / (?=[0-9(]|)" + variable + ")", " divided by "},
      {"(?:[0-9]|" + variable + R"()\K(?:\*| ?[·⋅] ?)(?=[0-9]|)" + variable + ")", " times "},
      {R"((?<![\w.])[0-9]{1,9}(?:\.[0-9]{1,9})?\Kx(?= \p{Ll}{2}))", " times"},
      rule_from(kOperators, " "),
      // A Greek word stays as it is, and so does the unit in "5 μs" or "10 Ω".
      {R"((?<!\p{Greek})(?!(?<=[0-9]|[0-9] )(?:μ[smg]|Ω)\b))" + any_key_of(kGreekLetters) + R"((?!\p{Greek}))",
       [](Groups found) { return fmt::format(" {} ", kGreekLetters.at(found[0])); }},
  };
}

}  // namespace

std::string spell_notation(std::string_view text) {
  static const std::vector<Rule> kRules = make_rules();
  return apply_rules(kRules, text);
}

}  // namespace gloam::english
