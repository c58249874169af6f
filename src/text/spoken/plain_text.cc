#include "text/spoken/plain_text.h"

#include "text/spoken/rules.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// clang-format off
const WordTable kPlain = {
    {"℃", "°C"}, {"℉", "°F"}, {"…", "..."}, {"’", "'"}, {"‘", "'"}, {"−", "-"}, {"–", "-"}, {"‑", "-"}, {"‐", "-"},
    {"￥", "¥"}, {"〜", "~"}, {"㎡", "m²"}, {"½", " 1/2"}, {"¼", " 1/4"}, {"¾", " 3/4"}, {"⅓", " 1/3"}, {"⅔", " 2/3"},
    {"⅛", " 1/8"}, {"ﬁ", "fi"}, {"ﬂ", "fl"}, {"ſ", "s"}, {"µ", "μ"}, {"⩽", "≤"}, {"⩾", "≥"},
    {"₀", "0"}, {"₁", "1"}, {"₂", "2"}, {"₃", "3"}, {"₄", "4"}, {"₅", "5"}, {"₆", "6"}, {"₇", "7"}, {"₈", "8"},
    {"₉", "9"}};

const WordTable kRaised = {
    {"⁰", "0"}, {"¹", "1"}, {"²", "2"}, {"³", "3"}, {"⁴", "4"}, {"⁵", "5"}, {"⁶", "6"}, {"⁷", "7"}, {"⁸", "8"},
    {"⁹", "9"}, {"⁻", "-"}, {"ⁿ", "n"}};

const WordTable kEntities = {
    {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}, {"&#39;", "'"}, {"&nbsp;", " "},
    {"&copy;", "©"}, {"&mdash;", "—"}, {"&ndash;", "-"}};
// clang-format on

std::vector<Rule> make_rules() {
  static const Rule kLower = rule_from(kRaised);
  return {
      {R"(\x1B\[[0-9;]{0,40}[A-Za-z])", ""},  // A terminal's colours.
      {R"(\r\n?|[\f\v\x{85}\x{2028}\x{2029}])", "\n"},
      {R"([\p{Cf}\x{FE00}-\x{FE0F}\x{20E3}])", ""},
      {R"([\p{Zs}\x00-\x09\x0E-\x1F\x7F]++)", " "},
      // A wide comma or colon between digits never joins them into one number, but a colon may make a time.
      {"，", ", "},
      {R"([\x{FF01}-\x{FF5E}])",
       [](Groups found) {
         std::string_view wide = found[0];
         return utf8_of(take_character(wide) - 0xFEE0);
       }},
      rule_from(kPlain),
      // After a longer word, a raised number marks a footnote.
      {R"((?<=[0-9]|(?<![A-Za-z])[A-Za-z])(?![²³](?![⁰¹²³⁴-⁹]))⁻?[⁰¹²³⁴-⁹ⁿ]++)",
       [](Groups found) { return "^" + apply_rules({&kLower, 1}, found[0]); }},

      // Markdown: pictures, links, their definitions, quotations, code fences and rulers.
      {R"(!\[([^\[\]\n]{0,200}+)\](?:\((?:[^()\s]{1,2000}+|\([^()\s]{0,40}+\)){1,5}+\)|\[[^\[\]\n]{1,200}+\]))", "$1"},
      {R"(\[([^\[\]]{0,200}+)\]\((?=[^()\s]{0,200}[./#]|[A-Z]{3})(?:[^()\s]{1,2000}+|\([^()\s]{0,40}+\)){1,5}+(?: "[^"\n]{0,200}+")?\))",
       "$1"},
      {R"( ?<https?://[^<>\s]{1,2000}+>(?=`_))", ""},  // reStructuredText's kind.
      {R"((?m)^ ?\[[^\[\]\n]{1,200}+\]: ?(?:https?:|[#./])\S*+$)", ""},
      {R"((?m)^ ?(?:>(?![0-9=]) ?){1,20}+)", ""},
      {R"((?m)^ ?```[\w+-]{0,20}+$)", ""},
      {R"(={4,}+|\+{3,}+|(?m)^ ?={2,3}(?= |$)|(?<= )={2,3}$)", " "},

      // HTML. A bare tag that nothing closes, as in "the <p> tag", is being talked about.
      {R"(<!--(?:(?!<!--|-->)[\s\S]){0,500}+-->)", ""},
      {R"(<([a-z][a-z0-9]{0,9})>(?=(?:[^<]{0,2000}+<(?!/\1>)){0,8}+[^<]{0,2000}+</\1>))", ""},
      {R"(</[a-z][a-z0-9]{0,9}>|<[a-z][a-z0-9]{0,9}\s[a-z-]{1,20}+=["'][^<>]{0,2000}+>|<(?:[bh]r ?/?|details)>)", " "},
      rule_from(kEntities),
      {"  ++", " "},

      {"(?<![<=])<=(?![=>])", "≤"},
      {"(?<![>=])>=(?!=)", "≥"},
      {"!==?", "≠"},
      {R"(\+/-)", "±"},
  };
}

}  // namespace

std::string plain_text(std::string_view text) {
  static const std::vector<Rule> kRules = make_rules();
  return apply_rules(kRules, to_nfc(text));
}

}  // namespace gloam
