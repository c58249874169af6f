#include "text/splitting_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>

#include "base/error.h"

namespace gloam {
namespace {

// PCRE2's \s takes in U+180E, which Unicode and Oniguruma no longer count as white space.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view atom = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    if (atom == "\\s" || atom == "\\S") {
      result += atom == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      result += atom;
    }
    pattern.remove_prefix(atom.size());
  }
  return result;
}

std::string describe(int error) {
  std::array<char, 256> text{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

}  // namespace

SplittingPattern::SplittingPattern(std::string_view pattern) {
  const std::string source = with_unicode_spaces(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  // Matching skips the check for valid UTF-8, so no pattern may stop inside a character.
  constexpr std::uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
  code_.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), kOptions, &error, &offset, nullptr),
      pcre2_code_free);
  if (!code_) fail("the tokenizer's pattern {:?} is not valid: {}", pattern, describe(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void SplittingPattern::split(std::string_view text, std::vector<std::string_view>& words) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  std::size_t done = 0;
  while (done < text.size()) {
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), done,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail("the tokenizer cannot split this text: {}", describe(status));
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
    if (found[0] > done) words.push_back(text.substr(done, found[0] - done));
    words.push_back(text.substr(found[0], found[1] - found[0]));
    done = found[1];
  }
  if (done < text.size()) words.push_back(text.substr(done));
}

}  // namespace gloam
