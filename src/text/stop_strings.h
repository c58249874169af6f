// Ends a stream of text at the first of some strings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gloam {

// The result does not depend on where the text was split.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);

  // What can be shown now. Whatever may yet turn out to begin a stop is held back.
  std::string add(std::string_view text);
  std::string finish();

  bool stopped() const { return !found_.empty(); }
  const std::string& found() const { return found_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace gloam
