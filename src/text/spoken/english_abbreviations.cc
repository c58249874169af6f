#include "text/spoken/english_abbreviations.h"

#include <fmt/format.h>

#include "base/ascii.h"
#include "text/spoken/english_context.h"
#include "text/spoken/rules.h"

namespace gloam::english {
namespace {

// The keys are in lower case. The words keep their capitals, which tell the later rules that they are part of a name.
// clang-format off
const WordTable kBeforeName = {
    {"mr", "Mister"}, {"mrs", "Missus"}, {"ms", "Miz"}, {"dr", "Doctor"}, {"drs", "Doctors"}, {"prof", "Professor"},
    {"sen", "Senator"}, {"rep", "Representative"}, {"gov", "Governor"}, {"pres", "President"}, {"gen", "General"},
    {"col", "Colonel"}, {"maj", "Major"}, {"capt", "Captain"}, {"lt", "Lieutenant"}, {"sgt", "Sergeant"},
    {"adm", "Admiral"}, {"rev", "Reverend"}, {"fr", "Father"}, {"hon", "Honorable"}, {"st", "Saint"}, {"mt", "Mount"},
    {"ft", "Fort"}};

const WordTable kAfterName = {
    {"st", "Street"}, {"dr", "Drive"}, {"ave", "Avenue"}, {"blvd", "Boulevard"}, {"rd", "Road"}, {"ln", "Lane"},
    {"ct", "Court"}, {"pl", "Place"}, {"sq", "Square"}, {"hwy", "Highway"}, {"pkwy", "Parkway"}, {"jr", "Junior"},
    {"sr", "Senior"}, {"esq", "Esquire"}, {"inc", "Incorporated"}, {"ltd", "Limited"}, {"corp", "Corporation"},
    {"co", "Company"}, {"bros", "Brothers"}};

const WordTable kBeforeNumber = {
    {"vol", "Volume"}, {"vols", "Volumes"}, {"ch", "Chapter"}, {"chap", "Chapter"}, {"sec", "Section"},
    {"fig", "Figure"}, {"figs", "Figures"}, {"eq", "Equation"}, {"p", "page"}, {"pp", "pages"}, {"pt", "Part"},
    {"apt", "Apartment"}, {"ste", "Suite"}, {"rm", "Room"}, {"ext", "extension"}, {"tel", "telephone"},
    {"ver", "version"}, {"v", "version"}, {"rev", "revision"}, {"op", "Opus"}, {"nos", "numbers"}, {"ca", "circa"}};

const WordTable kWithinSentence = {
    {"vs", "versus"}, {"e.g", "for example"}, {"i.e", "that is"}, {"cf", "compare"}, {"viz", "namely"},
    {"approx", "approximately"}, {"a.k.a", "also known as"}, {"w.r.t", "with respect to"}, {"incl", "including"},
    {"w/o", "without"}};

const WordTable kAnywhere = {
    {"etc", "et cetera"}, {"et al", "and others"}, {"ph.d", "P H D"}, {"dept", "Department"}, {"univ", "University"},
    {"govt", "government"}, {"misc", "miscellaneous"}};

const WordTable kWeekdays = {
    {"mon", "Monday"}, {"tue", "Tuesday"}, {"tues", "Tuesday"}, {"wed", "Wednesday"}, {"thu", "Thursday"},
    {"thur", "Thursday"}, {"thurs", "Thursday"}, {"fri", "Friday"}, {"sat", "Saturday"}, {"sun", "Sunday"}};
// clang-format on

const std::string kSaint =
    "(?i:Andrew|Anne|Anthony|Augustine|Bernard|Catherine|Clair|David|Francis|George|Helena?|James|John|Joseph|Jude|"
    R"(Kitts|Lawrence|Louis|Lucia|Luke|Mark|Martin|Mary|Michael|Moritz|Nicholas|Patrick|Paul|Peter|Petersburg|Thomas|)"
    R"(Vincent)(?i:'?s)?\b)";
const std::string kStreet =
    "(?:(?i:Main|High|Wall|Broad|Market|Church|Elm|Oak|Maple|Pine|Baker|Fleet|Downing|Oxford)|[0-9]{1,3}(?i:st|nd|rd|"
    "th))";
// What may follow a street's name within an address or a longer name.
const std::string kAfterStreet = R"((?i:[NS][EW]?|[EW]|North|South|East|West|Suite|Ste|Apt|Station|Bridge|Journal)\b)";

// One group, which matches a key in any case.
std::string key_of(const WordTable& table) { return "((?i)" + any_key_of(table) + R"()\b)"; }

Rewrite word_from(const WordTable& table, const char* after = "") {
  return [&table, after](Groups found) { return std::string(table.at(ascii_lower(found[1]))) + after; };
}

std::vector<Rule> make_rules() {
  const std::string start = R"((?<![\w'./-]))";
  const std::string road = R"(((?i)St|Dr)\b)";
  const std::string ends_name = R"((?:\.(?= )" + kAfterStreet + ")|" + kInnerStop + ")";
  const std::string house_number =
      R"((?:^|[,:] |\b(?i:at|to|is|on|of) |\b(?=[0-9]{3}))(?!19[0-9]{2}|20[0-9]{2})[0-9]{1,5}[A-Z]? (?:[NSEW]\.? )?)";
  return {
      {start + R"((?i:St)\.? (?=)" + kSaint + R"( (?i:St|Dr|Ave|Rd)\b))", "Saint "},

      // St. and Dr. between two names belong to the first only if that is surely a street.
      {"(?:" + house_number + "(?:" + kName + " ){1,3}" + R"(|\b(?i:down|along) )" + kName + " " + R"(|\b(?:Saint )" +
           kSaint + "|" + kStreet + R"() (?=(?i:St))(?!..\.? )" + kSaint + R"())\K)" + road + ends_name,
       word_from(kAfterName)},
      {R"(\bon )" + kName + R"( \K(St)\b(?!\.? )" + kSaint + ")" + ends_name, word_from(kAfterName)},
      {R"(\b(?:)" + kName + "|" + kStreet + R"() \K(?=\p{Lu}))" + road + R"((?!\.? (?!)" + kAfterStreet + ")" + kName +
           ")" + ends_name,
       word_from(kAfterName)},
      {R"((?:\b)" + kName + R"(|\b)" + kStreet +
           R"(|&),? \K(?!(?i:St|Dr)\b)(?=\p{Lu}\p{Ll}|[A-Z]{2,4}\.|AVE|BLVD|LTD|INC))" + R"((?!CO|CT|PL|Co(?!\.)))" +
           key_of(kAfterName) + "(?!-| Maria)" + ends_name,
       word_from(kAfterName)},

      // Titles. In capitals most are also acronyms (MS, GEN), so there the name must be in capitals too.
      {start + R"((?=\p{Lu}\p{Ll}|(?:MRS?|DR|ST|PROF)\.|[A-Z]{2,4}\. \p{Lu}{2}))" + key_of(kBeforeName) + R"(\. ?(?=)" +
           kName + ")",
       word_from(kBeforeName, " ")},
      {start + R"((Mrs?|Ms|Dr|Prof|St|Mt|Lt|Sgt|Capt|(?:MRS?|DR|ST)(?= \p{Lu}{3})) (?=)" + kName + ")",
       word_from(kBeforeName, " ")},
      {start + R"((?i:St)\.? (?=)" + kSaint + ")", "Saint "},
      {start + R"(([Mm]rs?|MRS?|Ms|[Dd]r|[Pp]rof|Mt)(?:\.(?!$)|(?=\.$| and Missus)))", word_from(kBeforeName, " ")},
      {start + R"(St(?=\.))" + kInnerStop, "Street"},
      {start + R"((?=\p{Lu}\p{Ll}))" + key_of(kBeforeName) + R"(\K\.(?= \p{Ll}))", ""},

      {R"((?:\bN[Oo]\. ?|#|№ ?)(?=[0-9]))", "number "},
      {R"((?<![0-9] ))" + start + R"((?![PV]\.|CA))" + key_of(kBeforeNumber) +
           R"(\. ?(?=[0-9]|[IVX]{1,7}\b(?! \p{Ll})))",
       word_from(kBeforeNumber, " ")},
      {R"(\bc\. ?(?=[0-9]{3,4}\b))", "circa "},
      {R"(\p{L} \Kv\.(?= \p{Lu}))", "versus"},
      {start + R"((?!CF|VS(?!\.)))" + key_of(kWithinSentence) + R"(\.?)", word_from(kWithinSentence, " ")},
      {start + key_of(kAnywhere) + "(?!/)" + kInnerStop, word_from(kAnywhere)},
      {R"(\bw/(?= ))", "with"},
      {start + R"((?=\p{Lu}))" + key_of(kWeekdays) + R"(\.? ?- ?)" + key_of(kWeekdays) + kInnerStop,
       [](Groups g) {
         return fmt::format("{} to {}", kWeekdays.at(ascii_lower(g[1])), kWeekdays.at(ascii_lower(g[2])));
       }},
      // Sat, Sun and Wed are words too, so they need a date or a time after them.
      {start + R"((?=\p{Lu}\p{Ll})(?!(?:Sat|Sun|Wed)(?!\.?,? (?:[0-9]|[A-S][a-u]{2}\.? [0-9]))))" + key_of(kWeekdays) +
           R"((?=[.,]| [0-9]| \p{L}{3}\.? [0-9])(?:\.(?= \p{L}{3,9}\.? [0-9])|)" + kInnerStop + ")",
       word_from(kWeekdays)},
      {R"([0-9] ?\Kin\.(?= (?:[a-z]|[0-9])))", " inches"},
      {R"([0-9] ?(?:ft|lbs?|oz|mi|yd|min|hrs?|sec)\K\.(?= \p{Ll}| [0-9]|,))", ""},
      {R"([0-9] \Ksq\.? ?ft\b)" + kInnerStop, "square feet"},
  };
}

}  // namespace

std::string spell_abbreviations(std::string_view text) {
  static const std::vector<Rule> kRules = make_rules();
  return apply_rules(kRules, text);
}

}  // namespace gloam::english
