// Regular expressions over UTF-8, which the text must be.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace gloam {

// The whole match, and then each group. A group that took no part is empty.
using Groups = std::span<const std::string_view>;
using Rewrite = std::function<std::string(Groups)>;

class Pattern {
 public:
  // In the dialect of Hugging Face's tokenizers. It never matches nothing.
  explicit Pattern(std::string_view pattern);

  bool occurs_in(std::string_view text) const;

  // Appends each match, and each stretch between matches.
  void split(std::string_view text, std::vector<std::string_view>& words) const;

  std::string replace(std::string_view text, const Rewrite& rewrite) const;

 private:
  // Stops when `visit` returns false.
  void for_each_match(std::string_view text, const std::function<bool(Groups)>& visit) const;

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace gloam
