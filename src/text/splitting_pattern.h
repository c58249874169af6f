// A regular expression that cuts text into the words within which byte pairs merge.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace gloam {

class SplittingPattern {
 public:
  // In the dialect of Hugging Face's tokenizers.
  explicit SplittingPattern(std::string_view pattern);

  // Appends each match, and each stretch between matches. The text must be UTF-8.
  void split(std::string_view text, std::vector<std::string_view>& words) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace gloam
