#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>

#include "base/error.h"
#include "base/types.h"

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

Pattern::Pattern(std::string_view pattern) {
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

void Pattern::for_each_match(std::string_view text, const std::function<bool(Groups)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> groups(pcre2_get_ovector_count(match.get()));
  for (std::size_t done = 0; done < text.size(); done = bounds[1]) {
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), done,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) fail("this text is too intricate to be split: {}", describe(status));
    for (Index i = 0; i < std::ssize(groups); ++i) {
      const bool took_part = i < status && bounds[2 * i] != PCRE2_UNSET;
      groups[i] = took_part ? text.substr(bounds[2 * i], bounds[2 * i + 1] - bounds[2 * i]) : "";
    }
    if (!visit(groups)) return;
  }
}

bool Pattern::occurs_in(std::string_view text) const {
  bool found = false;
  for_each_match(text, [&](Groups /*groups*/) { return found = true, false; });
  return found;
}

void Pattern::split(std::string_view text, std::vector<std::string_view>& words) const {
  const char* done = text.begin();
  for_each_match(text, [&](Groups groups) {
    if (groups[0].begin() > done) words.emplace_back(done, groups[0].begin());
    done = words.emplace_back(groups[0]).end();
    return true;
  });
  if (done < text.end()) words.emplace_back(done, text.end());
}

std::string Pattern::replace(std::string_view text, const Rewrite& rewrite) const {
  std::string result;
  const char* done = text.begin();
  for_each_match(text, [&](Groups groups) {
    result.append(std::exchange(done, groups[0].end()), groups[0].begin()).append(rewrite(groups));
    return true;
  });
  return result.append(done, text.end());
}

}  // namespace gloam
