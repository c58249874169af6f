#include "text/chinese_script.h"

#include <unicode/translit.h>

#include <memory>

#include "base/error.h"

namespace gloam {

std::string in_script(std::string_view text, ChineseScript script) {
  if (script == ChineseScript::kAsWritten) return std::string(text);
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<icu::Transliterator> converter(icu::Transliterator::createInstance(
      script == ChineseScript::kSimplified ? "Hant-Hans" : "Hans-Hant", UTRANS_FORWARD, status));
  if (U_FAILURE(status) != 0) fail("ICU cannot convert between Chinese scripts: {}", u_errorName(status));
  icu::UnicodeString characters = icu::UnicodeString::fromUTF8(text);
  converter->transliterate(characters);
  std::string converted;
  characters.toUTF8String(converted);
  return converted;
}

}  // namespace gloam
