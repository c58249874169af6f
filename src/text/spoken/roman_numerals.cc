#include "text/spoken/roman_numerals.h"

#include <array>

#include "base/ascii.h"
#include "text/spoken/english_context.h"
#include "text/spoken/english_numbers.h"
#include "text/spoken/rules.h"
#include "text/unicode.h"

namespace gloam {

std::int64_t roman_value(std::string_view numeral) {
  constexpr std::string_view kLetters = "ivxlc";
  constexpr std::array kValues = {1, 5, 10, 50, 100};
  // Unicode has a row of sixteen capital numerals, and then one of small ones.
  constexpr std::int32_t kFirstNumeral = U'Ⅰ';
  std::string_view rest = numeral;
  if (const std::int32_t first = take_character(rest); first >= kFirstNumeral) return (first - kFirstNumeral) % 16 + 1;
  std::int64_t total = 0;
  std::int64_t last = 0;
  for (const char letter : ascii_lower(numeral)) {
    const std::int64_t value = kValues.at(kLetters.find(letter));
    total += value > last ? value - 2 * last : value;
    last = value;
  }
  return total;
}

namespace english {
namespace {

const std::string kEnd = R"((?![\w&+#]|[./][\p{L}]))";
const std::string kBelow40 = "(?=[IVX])(X{0,3}(?:IX|IV|V?I{0,3}))" + kEnd;
const std::string kBelow400 = "(?=[IVXLC])(C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3}))" + kEnd;
const std::string kInSmallLetters = "(?=[ivx]{2})(x{0,3}(?:ix|iv|v?i{0,3}))" + kEnd;

// Things that are numbered. Only the first kind run to high numbers, so "Class CC" and "Type XL" stay letters.
const std::string kLongSeries = "(?i:chapter|psalm|sonnet|canto|article|book|volume|super bowl)";
const std::string kSeries =
    "(?:" + kLongSeries +
    "|(?i:part|act|scene|section|title|appendix|annex|schedule|table|figure|plate|phase|stage|type|class|grade|level|"
    "tier|category|division|episode|round|unit|lesson|amendment|world war|vatican|apollo|saturn))";

const std::string kRuler =
    "(?i:Albert|Alexander|Alfonso|Amenhotep|Benedict|Boniface|Carlos|Catherine|Charles|Christian|Clement|Constantine|"
    "Darius|David|Edward|Elizabeth|Felipe|Ferdinand|Francis|Frederick|Friedrich|George|Gregory|Gustav|Harald|Henri|"
    "Henry|Innocent|Isabella|Ivan|James|John|Joseph|Julius|Justinian|Leo|Leopold|Louis|Ludwig|Mary|Mehmed|Napoleon|"
    "Nicholas|Otto|Paul|Peter|Philip|Pius|Ptolemy|Ramesses|Ramses|Richard|Robert|Sixtus|Thutmose|Urban|Wilhelm|"
    "William)";
const std::string kCrowned = "(?i:King|Queen|Pope|Emperor|Empress|Tsar|Czar|Kaiser|Sultan|Pharaoh|Prince|Duke) " +
                             kName + "(?: " + kName + ")??";

// What follows the pronoun I, and could not follow a name or a title.
const std::string kFirstPerson =
    "(?i:'(?:m|d|ll|ve)| (?:am|have|do|don't|think|know|want|need|love|like|hope|see|feel|mean|believe|wish|beg|say|"
    R"(thank|guess|told|wrote|read|thought|learned|went|can't|will|would))\b)";
// What follows a numeral, and could not follow the pronoun.
const std::string kAfterNumeral = R"((?: ?$|[.:;)?!]|(?i:'s| of| is| has)\b|(?:,| and| or| to|-) ?[IVX]{2}))";
const std::string kDeterminer = R"(\b(?i:the|an?|this|that|each|every|one|any|first|second|last|next|only|best|my) )";

std::string as_cardinal(Groups found) { return cardinal(roman_value(found[1])); }
std::string as_ordinal(Groups found) { return "the " + ordinal(roman_value(found[1])); }

std::vector<Rule> make_rules() {
  const std::string not_an_initial = R"((?![IVX]\. )" + kName + ")";
  const std::string ruler = R"(\b(?=\p{Lu})(?:)" + kCrowned + "|" + kRuler + ") ";
  const std::string joint = "(?:, |,? (?:and|or|to|through) |-)";
  return {
      {R"(\bWW ?(I{1,3}|[123])\b)", "World War $1"},

      // Rulers, and sons who are named after their fathers.
      {ruler + R"(\K([Ⅰ-Ⅻ]))", as_ordinal},
      {ruler + R"(\K(?!I\b))" + not_an_initial + kBelow40, as_ordinal},
      {ruler + R"(\K)" + not_an_initial + "(I)(?=" + kAfterNumeral + ")", as_ordinal},
      // In "I told Henry I was late", a verb comes before the name.
      {R"((?:(?:^|[.,;:] |\b(?i:of|under|by|when|and) )(?=\p{Lu}))" + kRuler + R"(|\b(?=\p{Lu}))" + kCrowned +
           R"() \K)" + not_an_initial + R"((I)\b(?!)" + kFirstPerson + ")",
       as_ordinal},
      {R"(\b(?=\p{Lu}))" + kRuler + R"( (?:\p{Lu}\. )?(?:(?!)" + kSeries + ")" + kName + R"(,? ){1,2}\K(II|III|IV))" +
           kEnd,
       as_ordinal},

      // A list of numerals, such as "Parts I, II and V".
      {R"(\b)" + kSeries + "(?i:e?s)? \\K(?!I" + joint + R"(I\b)[IVX]{1,6}(?:)" + joint + "(?!I\\b)[IVX]{1,6}\\b){1,9}",
       [](Groups found) {
         static const std::vector<Rule> kItems = {{"-", " to "}, {R"(\b)" + kBelow40, as_cardinal}};
         return apply_rules(kItems, found[0]);
       }},
      {R"(\b)" + kLongSeries + R"( \K(?![ILC]\b))" + kBelow400, as_cardinal},
      {R"(\b)" + kSeries + R"( \K(?!I\b))" + kBelow40, as_cardinal},
      {R"(\b)" + kSeries + R"( \K)" + kInSmallLetters, as_cardinal},
      // "The part I like" and "THE BOOK I READ" are skipped, but not "the Phase I trial".
      {kDeterminer + R"((?:(?=\p{Ll})|(?=\p{L}++ I \p{Lu})|(?<=(?i:first) |(?i:second) |(?i:this) |(?i:that) )))" +
           kSeries + R"( I\b(?! (?:error|trial|study|diabetes|cancer))(*SKIP)(*FAIL)|\b(?:(?=\p{Lu}))" + kSeries +
           R"( \K(I)\b(?!)" + kFirstPerson + ")|" + kSeries + R"( \KI(?=)" + kAfterNumeral +
           "| (?:error|trial|study|diabetes|cancer)))",
       "one"},

      // Headings and the markers of lists.
      {R"(^(?:#{1,6} )?\K)" + kBelow40 + R"((?=\.(?: (?!\p{Lu}\.)|$)|\) |(?<!\bI|\bX|XXX)$))", as_cardinal},
      {R"(\(\Ki(?=\)(?:(?!\(i\)).){1,600}?\(ii\)))", "one"},
      {R"(\(iv\)(?:(?!\(iv\)).){1,600}?\(\Kv(?=\)))", "five"},
      {R"((?<!\w)\(\K)" + kInSmallLetters + R"((?=\)))", as_cardinal},

      // IV, VI, XI, XX and XXX have other meanings, so they need a name before them. The rest need nothing.
      {R"(\b(?=.\p{Ll}))" + kName + R"( \K(?=IV|VI|XI|XX(?!X\b))(?!IV (?:drip|fluid|line|bag|therapy|drug)))" +
           kBelow40,
       as_cardinal},
      {R"((?<![\w./])(?!(?:[IVX]|IV|VI|XI|XXX?)\b))" + kBelow40, as_cardinal},
      {"([Ⅰ-Ⅻⅰ-ⅻ])", [](Groups found) { return " " + as_cardinal(found) + " "; }},
  };
}

}  // namespace

std::string spell_roman_numerals(std::string_view text) {
  static const std::vector<Rule> kRules = make_rules();
  return apply_rules(kRules, text);
}

}  // namespace english
}  // namespace gloam
