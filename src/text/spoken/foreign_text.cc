#include "text/spoken/foreign_text.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <unordered_set>
#include <utility>

#include "base/types.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// A sentence among others needs this many words to be judged alone. A shorter one may be a title or a motto.
constexpr Index kLongSentence = 8;

using WordSet = std::unordered_set<std::string_view>;

WordSet words_of(std::string_view list) {
  WordSet words;
  for (const auto word : std::views::split(list, ' ')) words.emplace(word.begin(), word.end());
  return words;
}

const WordSet kEnglish = words_of(
    "the and of to is it that this with for from at by be are were been has have had not but or you your he she his "
    "they their them we our my its there these those what which who when where why how would could should can if "
    "about into than then some any all one more most out up said say says see use like love know means called named "
    "name meet visit hello please thanks thank yes good new it's i'm don't");

// Frequent in some language, and no words of English.
const WordSet kForeign = words_of(
    // German and Dutch.
    "der das und ist nicht ein eine einen einem einer ich sie es wir ihr mit von zu zum zur auf aus bei nach dem des "
    "im "
    "sind wird werden wurde kann auch oder aber wie wenn dass sich noch nur sehr habe haben gibt geht kostet uhr heute "
    "kein keine mein meine dir mir mich bitte um vom jahre sein hier ja nein bist wo het een ik niet zijn voor naar "
    "ook maar dat deze wordt worden geen heb heeft jij wij zij hij kan te bij uit "
    "als beim durch unter schon jetzt immer muss soll hatte gut aan niets nog wel hebben moet zal "
    // French.
    "le la les un une du de et est je tu il elle nous vous ils ne pas que qui dans sur avec ce cette ces sont suis mon "
    "mes votre au aux en mais ou peut fait ans avons avez ont sa ses se oui heures "
    "lors chez tout tous bien aussi comme leur nos vais veux "
    // Spanish, Portuguese and Italian.
    "el los las una unos del por para es y yo su sus muy pero como tengo tiene hay este esta esto estoy lo al mi "
    "cuesta "
    "puede hoy todos uma um em na da dos das os eu muito tem tenho foi ao seu sua pelo mais isso di che gli della "
    "delle "
    "dei nel nella sono questo questa anche ho io ci alla anni essere "
    "dal dalla allo nessun molto cosa tutti quiero soy cuando donde tambien nada "
    // The Nordic languages, Polish, Czech, Romanian, Hungarian, Turkish and Indonesian.
    "och att jag inte det som ett av og ikke jeg er til har vi ei ole ovat olen nie jest na jak czy dla od ze jsem "
    "nebo "
    "pentru cu nu sau az egy nem hogy bir bu ve ile yang dan tidak ini itu untuk dengan saya dari ada akan "
    "tak bisa dalam atau pada adalah");

// Frequent in other languages, but English has them too.
const WordSet kAmbiguous = words_of("die den war hat pour par sans son plus con per non sin come van met op o e");

// These settle it alone.
const WordSet kGreetings = words_of(
    "hallo guten danke bonjour bonsoir merci salut hola gracias buenos buenas obrigado obrigada olá buongiorno "
    "buonasera grazie bedankt goedemorgen merhaba");

const WordSet kBorrowed = words_of(
    "café cafés résumé résumés naïve cliché clichés fiancé fiancée déjà crème brûlée façade jalapeño jalapeños piñata "
    "entrée soufflé sauté sautéed purée pâté touché décor protégé über doppelgänger à voilà");

// What speaks for and against a stretch of text being English or Chinese.
struct Evidence {
  Index words = 0;    // Two characters of a script without spaces count as one.
  Index native = 0;   // Frequent English words, and frequent Chinese characters that Japanese seldom uses.
  Index foreign = 0;  // Frequent words of other languages in Latin letters, and words with accents.
  Index hints = 0;    // Ambiguous words, and those that end as few English ones do. Each is worth half a foreign one.
  Index small_latin = 0;  // Words in small Latin letters, and so no names.
  Index han = 0;          // Words in Chinese characters.
  Index other_script = 0;
  Index other_names = 0;  // Those of other_script that have a capital.
  Index kana = 0;
  Index hiragana_runs = 0;  // Japanese writes its endings and particles so, where a name has one run at most.

  void add(const Evidence& more) {
    for (Index Evidence::* count :
         {&Evidence::words, &Evidence::native, &Evidence::foreign, &Evidence::hints, &Evidence::small_latin,
          &Evidence::han, &Evidence::other_script, &Evidence::other_names, &Evidence::kana, &Evidence::hiragana_runs})
      this->*count += more.*count;
  }

  bool is_foreign(Index least_words) const {
    const Index ours = native + small_latin;
    const Index signs = foreign + std::min(hints / 2, foreign);
    const bool in_latin = signs >= std::max<Index>(2, least_words / 2) && signs > 2 * (native + han) &&
                          8 * signs >= words && small_latin >= least_words / 2;
    const bool in_japanese = 4 * kana >= words && hiragana_runs > ours + least_words / 4;
    const Index unspoken = other_script + kana;
    const bool in_other_script = unspoken - other_names > 3 * (ours + han) + least_words / 2 ||
                                 (least_words == 0 && unspoken > 0 && 4 * unspoken > 3 * words && ours + han == 0);
    return words >= least_words && (in_latin || in_japanese || in_other_script);
  }
};

void weigh_latin_word(std::string_view word, Evidence& evidence) {
  static const Pattern kCapitalised(R"(\A\p{Lu})");
  // An accent other than pinyin's, or an elision such as l'eau.
  static const Pattern kForeignSpelling(R"(\A(?!.*[āēīōūǎǐǒǔ])(?:.*[^a-z']|(?:[cdjlmns]|qu)'[aeiouh]))");
  static const Pattern kForeignEnding("...(?:[aio]|en|cht|lich|isch|ijk|[ae]nte|ione|kan|ez|eur|eux)$");
  static const Pattern kGermanNoun("....(?:ung|ungen|[hk]eit|schaft)$");
  static const Pattern kEnglishEnding("...(?:ing|ed|ly|'s|n't)$");
  const std::string small = to_lower(word);
  const bool has_capital = kCapitalised.occurs_in(word);
  evidence.small_latin += static_cast<Index>(!has_capital);
  if (kEnglish.contains(small)) {  // NOLINT(bugprone-branch-clone): the order of the tests matters.
    ++evidence.native;
  } else if (has_capital && evidence.words > 0) {
    // A name, unless it ends as German nouns do.
    evidence.hints += static_cast<Index>(kGermanNoun.occurs_in(word));
  } else if (kGreetings.contains(small)) {
    evidence.foreign += 2;
  } else if (kForeign.contains(small) || ((!has_capital || small.find('\'') < 3) && !kBorrowed.contains(small) &&
                                          kForeignSpelling.occurs_in(small))) {
    ++evidence.foreign;
  } else if (!has_capital && kEnglishEnding.occurs_in(small)) {
    ++evidence.native;
  } else if (kAmbiguous.contains(small) || (!has_capital && kForeignEnding.occurs_in(small))) {
    ++evidence.hints;
  }
}

Evidence weigh(std::string_view sentence) {
  static const Pattern kWord(
      // An address or an identifier, and a name with particles such as "von der", say nothing of the language.
      R"([A-Za-z0-9]{1,40}+(?:[./_@=:]{1,3}+[A-Za-z0-9-]{1,40}+){1,20}+|)"
      R"(\p{Lu}\p{Ll}{1,30}+(?: (?:van|von|de[lnrs]?|d[aiu]|dos|l[ae]|l[ao]s|y|zu|al|el)){1,2} \p{Lu}\p{Ll}{1,30}+|)"
      R"(((?=\p{L})\p{sc:Latin}[\p{sc:Latin}\p{M}']{0,40}+)|([\p{sc:Han}\p{Co}]{1,2}+)|(\p{sc:Hiragana}++)|([\p{sc:Katakana}ー]++)|)"
      R"(([\p{sc:Thai}\p{sc:Lao}\p{sc:Khmer}\p{sc:Myanmar}]{1,4}+|(?:(?![\p{sc:Latin}\p{sc:Han}])[\p{L}\p{M}]){2,40}+)|([¿¡]))");
  static const Pattern kChinese("[的是了我们这她他你吗说叫很在和个欢爱]");
  static const Pattern kCapitalised(R"(\A\p{Lu})");
  static const Pattern kSmallLetter(R"(\p{Ll})");
  constexpr Index kKanaWordBytes = 6;
  Evidence evidence;
  // In a sentence that is all capitals, they mark no names.
  const std::string text = kSmallLetter.occurs_in(sentence) || std::ranges::count(sentence, ' ') < 3
                               ? std::string(sentence)
                               : to_lower(sentence);
  kWord.replace(text, [&](Groups found) {
    Index words = 1;
    if (!found[1].empty()) {
      weigh_latin_word(found[1], evidence);
    } else if (!found[2].empty()) {
      ++evidence.han;
      evidence.native += static_cast<Index>(kChinese.occurs_in(found[2]));
    } else if (!found[3].empty() || !found[4].empty()) {
      words = (std::ssize(found[0]) + kKanaWordBytes - 1) / kKanaWordBytes;
      evidence.kana += words;
      evidence.hiragana_runs += static_cast<Index>(!found[3].empty());
    } else if (!found[5].empty()) {
      ++evidence.other_script;
      evidence.other_names += static_cast<Index>(kCapitalised.occurs_in(found[5]));
    } else if (!found[6].empty()) {
      words = 0;
      evidence.foreign += 2;
    }
    evidence.words += words;
    return "";
  });
  return evidence;
}

}  // namespace

std::optional<std::string_view> find_foreign_text(std::string_view text) {
  static const Pattern kSentenceEnd(R"([.!?](?=\s)|。|\n\n)");
  Evidence whole;
  std::optional<std::string_view> found;
  const char* start = text.begin();
  const auto judge_up_to = [&](const char* end) {
    const std::string_view sentence(std::exchange(start, end), end);
    if (found) return;
    const Evidence evidence = weigh(sentence);
    if (evidence.is_foreign(kLongSentence)) found = sentence;
    whole.add(evidence);
  };
  kSentenceEnd.replace(text, [&](Groups mark) {
    judge_up_to(mark[0].end());
    return "";
  });
  judge_up_to(text.end());
  return !found && whole.is_foreign(0) ? text : found;
}

}  // namespace gloam
