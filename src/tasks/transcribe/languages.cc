#include "tasks/transcribe/languages.h"

#include <algorithm>
#include <array>
#include <ranges>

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

// What else a language is called: its three-letter codes (ISO 639-2, and 639-3 for its standard variety), the
// two-letter code where Whisper's is not today's, the withdrawn ones that Java and Android send, and other names.
struct Aliases {
  std::string_view code;
  std::string_view words;
};
constexpr auto kAliases = std::to_array<Aliases>({
    {"af", "afr"}, {"am", "amh"}, {"ar", "ara arb"}, {"as", "asm"}, {"az", "aze"}, {"ba", "bak"}, {"be", "bel"},
    {"bg", "bul"}, {"bn", "ben"}, {"bo", "bod tib"}, {"br", "bre"}, {"bs", "bos"}, {"ca", "cat valencian"},
    {"cs", "ces cze"}, {"cy", "cym wel"}, {"da", "dan"}, {"de", "deu ger"}, {"el", "ell gre"}, {"en", "eng"},
    {"es", "spa castilian"}, {"et", "est"}, {"eu", "eus baq"}, {"fa", "fas per pes prs farsi"}, {"fi", "fin"},
    {"fo", "fao"}, {"fr", "fra fre"}, {"gl", "glg"}, {"gu", "guj"}, {"ha", "hau"}, {"he", "heb iw"}, {"hi", "hin"},
    {"hr", "hrv"}, {"ht", "hat haitian"}, {"hu", "hun"}, {"hy", "hye arm"}, {"id", "ind in"}, {"is", "isl ice"},
    {"it", "ita"}, {"ja", "jpn"}, {"jw", "jav jv"}, {"ka", "kat geo"}, {"kk", "kaz"}, {"km", "khm"}, {"kn", "kan"},
    {"ko", "kor"}, {"la", "lat"}, {"lb", "ltz letzeburgesch"}, {"ln", "lin"}, {"lo", "lao"}, {"lt", "lit"},
    {"lv", "lav"}, {"mg", "mlg"}, {"mi", "mri mao"}, {"mk", "mkd mac"}, {"ml", "mal"}, {"mn", "mon"}, {"mr", "mar"},
    {"ms", "msa may zsm"}, {"mt", "mlt"}, {"my", "mya bur burmese"}, {"ne", "nep"}, {"nl", "nld dut flemish"},
    {"nn", "nno"}, {"no", "nor nb nob bokmal bokmål"}, {"oc", "oci"}, {"pa", "pan panjabi"}, {"pl", "pol"},
    {"ps", "pus pushto"}, {"pt", "por"}, {"ro", "ron rum mo mol moldavian moldovan"}, {"ru", "rus"}, {"sa", "san"},
    {"sd", "snd"}, {"si", "sin sinhalese"}, {"sk", "slk slo"}, {"sl", "slv slovene"}, {"sn", "sna"}, {"so", "som"},
    {"sq", "sqi alb"}, {"sr", "srp"}, {"su", "sun"}, {"sv", "swe"}, {"sw", "swa swh"}, {"ta", "tam"}, {"te", "tel"},
    {"tg", "tgk"}, {"th", "tha"}, {"tk", "tuk"}, {"tl", "tgl fil filipino"}, {"tr", "tur"}, {"tt", "tat"},
    {"uk", "ukr"}, {"ur", "urd"}, {"uz", "uzb"}, {"vi", "vie"}, {"yi", "yid ji ydd"}, {"yo", "yor"}, {"yue", "zh-yue"},
    {"zh", "zho chi cmn mandarin"},
});
// clang-format on

const Language* find_language(std::string_view word) {
  for (const Aliases& aliases : kAliases) {
    const auto is_word = [&](const auto& alias) { return std::ranges::equal(alias, word); };
    if (std::ranges::any_of(std::views::split(aliases.words, ' '), is_word)) word = aliases.code;
  }
  for (const Language& language : kLanguages) {
    if (language.code == word || language.name == word) return &language;
  }
  return nullptr;
}

}  // namespace

std::span<const Language> all_languages() { return kLanguages; }

std::string tags_of(const Language& language) {
  const auto* aliases = std::ranges::find(kAliases, language.code, &Aliases::code);
  return fmt::format("{} {}", language.code, aliases != kAliases.end() ? aliases->words : language.code);
}

const Language& language_named(std::string_view text) {
  std::string tag = ascii_lower(trim(text));
  std::ranges::replace(tag, '_', '-');
  // A locale loses its last part until it is known: zh-yue-HK is Cantonese, and zh-Hans-CN Chinese.
  for (std::size_t size = tag.size(); size != std::string::npos; size = tag.rfind('-')) {
    tag.resize(size);
    if (const Language* language = find_language(tag)) return *language;
  }
  fail<UsageError>("there is no language {:?}; give a code such as en or zh, or an English name such as german", text);
}

}  // namespace gloam
