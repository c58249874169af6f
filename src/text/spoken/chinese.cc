#include "text/spoken/chinese.h"

#include <fmt/format.h>

#include "text/spoken/chinese_codes.h"
#include "text/spoken/chinese_numbers.h"
#include "text/spoken/roman_numerals.h"
#include "text/spoken/rules.h"

namespace gloam::chinese {
namespace {

// clang-format off
const WordTable kCurrencies = {
    {"¥", "元"}, {"$", "美元"}, {"€", "欧元"}, {"£", "英镑"},
    {"US$", "美元"}, {"HK$", "港元"}, {"A$", "澳元"}, {"RMB", "元"}, {"CNY", "元"}, {"USD", "美元"}, {"HKD", "港元"},
    {"EUR", "欧元"}, {"JPY", "日元"}};

const WordTable kUnits = {
    {"°C", "摄氏度"}, {"°F", "华氏度"}, {"°", "度"}, {"km", "公里"}, {"m", "米"}, {"cm", "厘米"}, {"mm", "毫米"},
    {"nm", "纳米"}, {"m²", "平方米"}, {"km²", "平方公里"}, {"cm²", "平方厘米"}, {"m³", "立方米"}, {"kg", "千克"},
    {"g", "克"}, {"mg", "毫克"}, {"t", "吨"}, {"L", "升"}, {"ml", "毫升"}, {"mL", "毫升"}, {"km/h", "公里每小时"},
    {"m/s", "米每秒"}, {"h", "小时"}, {"min", "分钟"}, {"s", "秒"}, {"ms", "毫秒"}, {"Hz", "赫兹"}, {"kHz", "千赫"},
    {"MHz", "兆赫"}, {"GHz", "吉赫"}, {"dB", "分贝"}, {"V", "伏"}, {"W", "瓦"}, {"kW", "千瓦"}, {"kWh", "千瓦时"},
    {"mAh", "毫安时"}, {"μm", "微米"}, {"μs", "微秒"}, {"μg", "微克"}, {"Ω", "欧姆"}};

const WordTable kSymbols = {
    {"+", "加"}, {"=", "等于"}, {"×", "乘"}, {"÷", "除以"}, {"±", "正负"}, {"≥", "大于等于"}, {"≤", "小于等于"},
    {"≈", "约等于"}, {"≠", "不等于"}, {"&", "和"}, {"²", "平方"}, {"³", "立方"}, {"°", "度"}, {"∈", "属于"},
    {"∉", "不属于"}, {"∪", "并"}, {"∩", "交"}, {"⊥", "垂直"}, {"∥", "平行"}, {"∵", "因为"}, {"∴", "所以"},
    {"∅", "空集"}, {"⊂", "真包含于"}, {"⊃", "真包含"}, {"⊆", "包含于"}, {"⊇", "包含"},
    {"√", "根号"}, {"∞", "无穷大"}, {"∠", "角"}, {"→", "到"}, {"@", " at "},
    {"①", "一"}, {"②", "二"}, {"③", "三"}, {"④", "四"}, {"⑤", "五"}, {"⑥", "六"}, {"⑦", "七"}, {"⑧", "八"},
    {"⑨", "九"}, {"⑩", "十"}, {"〇", "零"},
    {"α", "阿尔法"}, {"β", "贝塔"}, {"γ", "伽玛"}, {"δ", "德尔塔"}, {"Δ", "德尔塔"}, {"ε", "艾普西龙"},
    {"ζ", "泽塔"}, {"η", "伊塔"}, {"θ", "西塔"}, {"κ", "卡帕"}, {"λ", "拉姆达"}, {"μ", "缪"}, {"ν", "纽"},
    {"ξ", "克西"}, {"π", "派"}, {"ρ", "柔"}, {"σ", "西格玛"}, {"Σ", "西格玛"}, {"τ", "陶"}, {"φ", "斐"}, {"Φ", "斐"},
    {"χ", "卡伊"}, {"ψ", "普赛"}, {"ω", "欧米伽"}, {"Ω", "欧米伽"},
    // The model reads these poorly.
    {"噢", "哦"}, {"欸", "诶"}};
// clang-format on

const std::string kNumber = R"((?<![0-9])(?<![0-9]\.)((?:[0-9]{1,3}(?:,[0-9]{3}(?![0-9]))++|[0-9]++)(?:\.[0-9]++)?+))";

std::string time_of_day(Groups found) {
  const auto part = [](std::string_view digits, const char* unit) {
    return (digits[0] == '0' && digits != "00" ? "零" : "") + cardinal(value_of(digits)) + unit;
  };
  std::string words = value_of(found[1]) == 2 ? "两点" : cardinal(value_of(found[1])) + "点";
  const bool has_seconds = value_of(found[3]) > 0;
  if (value_of(found[2]) > 0 || has_seconds) words += part(found[2], "分");
  return has_seconds ? words + part(found[3], "秒") : words;
}

std::string roman_numeral(Groups found) { return cardinal(roman_value(found[1])); }

std::vector<Rule> make_rules() {
  const std::string result = "(?:战胜|击败|获胜|取胜|[大险完惜]?[胜负败]|领先|落后|不敌|[战逼]平|的比分)";
  return {
      {R"((?<=\p{Han}) (?=[0-9])|(?<=[0-9]) (?=\p{Han}))", ""},
      {R"((?<![A-Za-z])[CF]\K#)", " sharp "},
      {R"((?<![A-Za-z0-9.])([0-9]{1,9}(?:\.[0-9]{1,20})?)[eE]\+?(-?)0?([0-9]{1,3})(?![A-Za-z0-9]))", "$1×10^$2$3"},
      {"===?", "="},
      {"(?<![-=])[-=]>", "→"},
      {R"(https?://)", ""},
      {R"((?<=[A-Za-z]{2}|[A-Za-z][0-9])\.(?=[a-z])|(?<![A-Za-z.])\.(?=NET))", "点"},
      {"([Ⅰ-Ⅻⅰ-ⅻ])", roman_numeral},
      {"(?<![A-Za-z])(?=[IVX]{2}|I[期型级类]|(?<=第)[IVX])(X{0,3}(?:IX|IV|V?I{0,3}))(?=[期型级类章卷部世代])",
       roman_numeral},
      {"(?<=[0-9]) ?[-:] ?(?=[0-9]{1,3}" + result + ")", "比"},
      {"(?<=[歼苏运轰直强图]|米格|东风|红旗)-(?=[0-9])", ""},  // Aircraft and the like.
      {"(?<=[周期][一二三四五六日天])[-~](?=周|星期)", "到"},

      // Dates, codes and times, whose dashes and colons are not arithmetic.
      {kStart + R"(([0-9]{4})([-/.])0?(1[0-2]|[1-9])\2(?:0(?=[1-9]))?(3[01]|[12][0-9]|[1-9]))" + kEnd + "[日号]?",
       "$1年$3月$4日"},
      {kStart + "((?:19|20)[0-9]{2})[-/](?:0([1-9])|(1[0-2]))" + kEnd + "(?![-/年]|赛季|学年)月?", "$1年$2$3月"},
      {kStart + "([12][0-9]{3})[-~]([12][0-9]{3}|[0-9]{2})(?=年|赛季|学年|财年)",
       [](Groups g) { return digit_by_digit(g[1]) + "到" + digit_by_digit(g[2]); }},
      // A round number of years, or one after a word such as "over", is a length of time.
      {kStart + "(?<![有近达]|超过|距今|历经)(?![12][0-9]00年[的之以]?(?:历史|[前后多]))[12][0-9]{3}(?=年)|" + kStart +
           "(?:19[0-9]{2}|20(?!00)[0-9]{2})(?=[届款级版]|赛季|学年|财年)",
       [](Groups g) { return digit_by_digit(g[0]); }},
      {kStart + "0(?=[1-9][月日号点])", ""},
      whole_text_rule(spell_codes),

      // A dash is a subtraction before an equals sign, and otherwise a range.
      {"(?<=[0-9]) ?- ?(?=[0-9][0-9. +*×÷-]{0,40}(?:=|等于))", "减"},
      {kNumber + "[-~]" + kNumber + "([%‰])", "$1$3到$2$3"},
      {"(?<=[0-9%日号月年点]|°C) ?(?:[-~]|—) ?(?=-?[0-9])", "到"},
      {"(?<![0-9A-Za-z])-(?=[0-9][0-9.]{0,9}(?:到-?[0-9.]{1,9})? ?(?:°[CF]|摄氏度))", "零下"},
      {"(?<![0-9A-Za-z])-(?=" + any_key_of(kCurrencies) + "?[0-9])", "负"},
      {"(?:比分|比例|比赛)[是为]?[0-9]{1,3}\\K:(?=[0-9])", "比"},
      {R"((?<![0-9:])([0-9]{1,2}(?::[0-9]{2}){1,2}) ?(?:([Aa])|[Pp])\.?[Mm](?![A-Za-z])\.?)",
       [](Groups g) { return fmt::format("{}{}", g[2].empty() ? "下午" : "上午", g[1]); }},
      {"([上下]午|早上|晚上|凌晨|中午)[上下]午(?=[0-9])", "$1"},
      {"(?<![0-9:])(2[0-4]|[01]?[0-9]):([0-5][0-9])(?::([0-5][0-9]))?(?![0-9])分?", time_of_day},
      {"(?<=[0-9]):(?=[0-9])", "比"},

      // Amounts.
      {"(" + any_key_of(kCurrencies) + ") ?" + kNumber + "([万亿]{0,2})元?",
       [](Groups g) { return fmt::format("{}{}{}", g[2], g[3], kCurrencies.at(g[1])); }},
      {R"((?<=[0-9])(?:\.00|(\.[1-9])0)(?=[万亿]?[美欧]?元))", "$1"},
      {kNumber + " ?%", "百分之$1"},
      {kNumber + " ?‰", "千分之$1"},
      {"(?<![A-Za-z])" + kNumber + " ?(" + any_key_of(kUnits) + ")(?![A-Za-z])",
       [](Groups g) { return fmt::format("{}{}", g[1], kUnits.at(g[2])); }},
      {kStart + "([0-9]{1,9}) ?/ ?([0-9]{1,9})" + kEnd, "$2分之$1"},
      {R"((?<=[0-9A-Za-z])\^(负?[0-9]{1,9}|[a-z](?![a-z])))", "的$1次方"},
      {R"((?<=[0-9)]) ?[*x] ?(?=[0-9(]))", "乘"},
      {R"((?<![0-9.])[0-9]++(?:\.[0-9]++){2,}+)",
       [](Groups g) {
         static const Rule kPoint(R"(\.)", "点");
         return apply_rules({&kPoint, 1}, g[0]);
       }},
      {"(?<![0-9.第点之周期A-Za-z])2(?= ?(?:到[0-9]{1,3})?" + kCounted + ")(?!点[0-9]{1,9}点)", "两"},
      {R"(<([A-Za-z][A-Za-z0-9_./]{0,40}+)>(?![0-9]))", " $1 "},  // Brackets, as in vector<int>.
      {"(?<=[0-9A-Za-z)]|[0-9A-Za-z)] )<(?= ?[0-9A-Za-z负(])|(?<=\\p{Han}|\\p{Han} )<(?= ?(?:[0-9负]|百分之|零下))",
       "小于"},
      {"(?<=[0-9A-Za-z)]|[0-9A-Za-z)] )>(?= ?[0-9A-Za-z负(])|(?<=\\p{Han}|\\p{Han} )>(?= ?(?:[0-9负]|百分之|零下))",
       "大于"},
      {kNumber, [](Groups g) { return number(g[1]); }},
      {"[0-9]++", [](Groups g) { return number(g[0]); }},
      rule_from(kSymbols),
      {"(?<=[元米克里次个人吨升万千亿])/(?=\\p{Han})", "每"},

      {"咯(?=[,.?!;:。、]|$)", "喽"},
      {R"((?<!\w)额(?!\w))", "呃"},
      {"[,:;、]|——| - ", "，"},
      {"[.!~]", "。"},
      {R"((?<![A-Za-z])'|'(?![A-Za-z]))", ""},
      {R"([^\p{L}\p{M}\p{Co}，。?']++)", " "},
      {R"((?<![\p{Latin}\p{M}?]) | (?!\p{Latin}))", ""},
  };
}

}  // namespace

std::string spell_out(std::string_view text) {
  static const std::vector<Rule> kRules = make_rules();
  return apply_rules(kRules, text);
}

}  // namespace gloam::chinese
