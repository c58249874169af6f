#include "text/spoken/pinyin.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "text/spoken/rules.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::int32_t kFirstHidden = 0xF0000;
constexpr int kTones = 5;
constexpr std::array<std::string_view, 22> kInitials = {"",  "b", "c", "ch", "d", "f", "g",  "h", "j", "k", "l",
                                                        "m", "n", "p", "q",  "r", "s", "sh", "t", "x", "z", "zh"};
// In full: iou, not iu. ü is v, and i is ii after z, c and s and iii after zh, ch, sh and r.
constexpr std::array<std::string_view, 39> kFinals = {
    "a",    "ai",  "an",  "ang", "ao",   "e",   "ei",  "en",   "eng",  "er",  "i",   "ia",  "ian",
    "iang", "iao", "ie",  "ii",  "iii",  "in",  "ing", "io",   "iong", "iou", "o",   "ong", "ou",
    "u",    "ua",  "uai", "uan", "uang", "uei", "uen", "ueng", "uo",   "v",   "van", "ve",  "vn"};
constexpr std::array<std::string_view, 12> kFinalsWithoutToken = {"er1",   "er5",  "io2",  "io3",   "io4",   "io5",
                                                                  "iong5", "uai5", "uan5", "ueng2", "ueng5", "ve5"};

std::optional<std::string> hidden(std::string_view initial, std::string_view final, int tone) {
  const Index first = std::ranges::find(kInitials, initial) - kInitials.begin();
  const Index second = std::ranges::find(kFinals, final) - kFinals.begin();
  if (first == kInitials.size() || second == kFinals.size()) return std::nullopt;
  if (std::ranges::count(kFinalsWithoutToken, fmt::format("{}{}", final, tone)) > 0)
    fail("GLM-TTS has no sound for the final {} in tone {}; choose another tone", final, tone);
  return utf8_of(static_cast<std::int32_t>(kFirstHidden + (first * kFinals.size() + second) * kTones + tone - 1));
}

std::optional<std::string> hidden(std::string_view written) {
  // Tone marks become digits at the end, and then pinyin's shortened spellings are undone.
  static const std::vector<Rule> kToFull = {{"u\u0308|u:", "v"},
                                            {"\u0304(.*)", "$11"},
                                            {"\u0301(.*)", "$12"},
                                            {"\u030C(.*)", "$13"},
                                            {"\u0300(.*)", "$14"},
                                            {"(?<=[a-z])0$", "5"},
                                            {"([a-z])$", "$15"},
                                            {"^y[uv]", "v"},
                                            {"^yi?", "i"},
                                            {"^wu?", "u"},
                                            {"^([jqx])u", "$1v"},
                                            {"iu(?=.$)", "iou"},
                                            {"ui(?=.$)", "uei"},
                                            {"un(?=.$)", "uen"},
                                            {"^([ln])ue", "$1ve"},
                                            {"^([zcs])i(?=.$)", "$1ii"},
                                            {"^([zcs]h|r)i(?=.$)", "$1iii"}};
  static const Pattern kSyllable("^([zcs]h|[bcdfghjklmnpqrstxz])?([a-z]+)([1-5])$");
  std::optional<std::string> result;
  kSyllable.replace(apply_rules(kToFull, to_nfd(to_lower(written))), [&](Groups parts) {
    result = hidden(parts[1], parts[2], parts[3][0] - '0');
    return "";
  });
  return result;
}

}  // namespace

std::string hide_pinyin(std::string_view text) {
  static const std::vector<Rule> kRules = {
      {R"(\p{Co})", ""},
      {R"((?:<\|([ZCS]H|[BCDFGHJKLMNPQRSTXZ])\|>)?<\|([A-Z]{1,4})([1-5])\|>)",
       [](Groups g) {
         if (const auto syllable = hidden(ascii_lower(g[1]), ascii_lower(g[2]), g[3][0] - '0')) return *syllable;
         fail("{} is not a syllable of GLM-TTS's; pinyin such as 行{{hang2}} is simpler", g[0]);
       }},
      {R"(\p{sc:Han}\{([\p{Latin}:]{1,7}[0-9]?)\})",
       [](Groups g) {
         if (const auto syllable = hidden(g[1])) return *syllable;
         fail("{} does not give a pinyin syllable, as 行{{hang2}} does", g[0]);
       }},
      // Other brackets have other uses, so there it takes a tone mark.
      {R"(\p{sc:Han}[(\[]([a-zü]{0,4}[āáǎàēéěèīíǐìōóǒòūúǔùǖǘǚǜ][a-z]{0,3})[)\]])",
       [](Groups g) { return hidden(g[1]).value_or(std::string(g[0])); }},
  };
  return apply_rules(kRules, text);
}

std::string spell_pinyin(std::string_view text) {
  static const Pattern kHidden(R"(\p{Co})");
  return kHidden.replace(text, [](Groups found) {
    std::string_view character = found[0];
    const std::size_t number = take_character(character) - kFirstHidden;
    const auto tag = [](std::string name) {
      std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
      return name.empty() ? name : "<|" + name + "|>";
    };
    return tag(std::string(kInitials.at(number / kTones / kFinals.size()))) +
           tag(fmt::format("{}{}", kFinals.at(number / kTones % kFinals.size()), number % kTones + 1));
  });
}

}  // namespace gloam
