// A prompt under construction, in which control tokens and text are kept apart.
#pragma once

#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace gloam {

class Prompt {
 public:
  Prompt& control(std::string_view spelling);

  // Neighbouring texts are encoded as one, as they would be in a rendered template.
  Prompt& text(std::string_view text);

  Tokens encode(const Tokenizer& tokenizer) const;

 private:
  struct Part {
    std::string spelling;
    bool is_control;
  };

  std::vector<Part> parts_;
};

}  // namespace gloam
