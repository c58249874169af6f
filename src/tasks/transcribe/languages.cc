#include "tasks/transcribe/languages.h"

#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// clang-format off
constexpr auto kLanguages = std::to_array<Language>({
    {"af", "afrikaans"}, {"am", "amharic"}, {"ar", "arabic"}, {"as", "assamese"}, {"az", "azerbaijani"},
    {"ba", "bashkir"}, {"be", "belarusian"}, {"bg", "bulgarian"}, {"bn", "bengali"}, {"bo", "tibetan"},
    {"br", "breton"}, {"bs", "bosnian"}, {"ca", "catalan"}, {"cs", "czech"}, {"cy", "welsh"}, {"da", "danish"},
    {"de", "german"}, {"el", "greek"}, {"en", "english"}, {"es", "spanish"}, {"et", "estonian"}, {"eu", "basque"},
    {"fa", "persian"}, {"fi", "finnish"}, {"fo", "faroese"}, {"fr", "french"}, {"gl", "galician"}, {"gu", "gujarati"},
    {"ha", "hausa"}, {"haw", "hawaiian"}, {"he", "hebrew"}, {"hi", "hindi"}, {"hr", "croatian"},
    {"ht", "haitian creole"}, {"hu", "hungarian"}, {"hy", "armenian"}, {"id", "indonesian"}, {"is", "icelandic"},
    {"it", "italian"}, {"ja", "japanese"}, {"jw", "javanese"}, {"ka", "georgian"}, {"kk", "kazakh"}, {"km", "khmer"},
    {"kn", "kannada"}, {"ko", "korean"}, {"la", "latin"}, {"lb", "luxembourgish"}, {"ln", "lingala"}, {"lo", "lao"},
    {"lt", "lithuanian"}, {"lv", "latvian"}, {"mg", "malagasy"}, {"mi", "maori"}, {"mk", "macedonian"},
    {"ml", "malayalam"}, {"mn", "mongolian"}, {"mr", "marathi"}, {"ms", "malay"}, {"mt", "maltese"},
    {"my", "myanmar"}, {"ne", "nepali"}, {"nl", "dutch"}, {"nn", "nynorsk"}, {"no", "norwegian"}, {"oc", "occitan"},
    {"pa", "punjabi"}, {"pl", "polish"}, {"ps", "pashto"}, {"pt", "portuguese"}, {"ro", "romanian"},
    {"ru", "russian"}, {"sa", "sanskrit"}, {"sd", "sindhi"}, {"si", "sinhala"}, {"sk", "slovak"}, {"sl", "slovenian"},
    {"sn", "shona"}, {"so", "somali"}, {"sq", "albanian"}, {"sr", "serbian"}, {"su", "sundanese"}, {"sv", "swedish"},
    {"sw", "swahili"}, {"ta", "tamil"}, {"te", "telugu"}, {"tg", "tajik"}, {"th", "thai"}, {"tk", "turkmen"},
    {"tl", "tagalog"}, {"tr", "turkish"}, {"tt", "tatar"}, {"uk", "ukrainian"}, {"ur", "urdu"}, {"uz", "uzbek"},
    {"vi", "vietnamese"}, {"yi", "yiddish"}, {"yo", "yoruba"}, {"yue", "cantonese"}, {"zh", "chinese"},
});
// clang-format on

}  // namespace

std::span<const Language> all_languages() { return kLanguages; }

const Language& language_named(std::string_view text) {
  const std::string lower = ascii_lower(trim(text));
  const std::string code = lower.substr(0, lower.find_first_of("-_"));
  for (const Language& language : kLanguages) {
    if (language.code == code || language.name == lower) return language;
  }
  fail<UsageError>("there is no language {:?}; give a code such as en or zh, or an English name such as german", text);
}

}  // namespace gloam
