#include "text/jinja/lexer.h"

#include <array>
#include <cctype>
#include <charconv>

#include "text/jinja/value.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam::jinja {
namespace {

using Kind = Token::Kind;

constexpr std::string_view kSpaces = " \t\n\v\f";
constexpr std::size_t kNone = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      std::size_t start = rest_.find('{');
      while (start != kNone && rest_.find_first_of("{%#", start + 1) != start + 1) start = rest_.find('{', start + 1);
      read_data(start);
      if (start == kNone) break;
      const char kind = take(2)[1];
      if (rest_.starts_with('-') || rest_.starts_with('+')) take(1);
      kind == '#' ? skip_comment() : read_tag(kind == '%');
    }
    add(Kind::kEnd, "the end");
    return std::move(tokens_);
  }

 private:
  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> problem, Args&&... args) const {
    fail<TemplateError>("line {}: {}", line_, fmt::format(problem, std::forward<Args>(args)...));
  }

  char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }
  void add(Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.ends_with('\n');
    return taken;
  }

  // The text up to a tag that starts at `end`.
  void read_data(std::size_t end) {
    const bool starts_line = at_line_start_;
    std::string_view data = take(end);
    if (peek(2) == '-') {
      data = data.substr(0, data.find_last_not_of(kSpaces) + 1);
    } else if (end != kNone && peek(1) != '{' && peek(2) != '+') {
      const std::size_t line = data.rfind('\n') + 1;
      if ((line > 0 || starts_line) && data.find_first_not_of(kSpaces, line) == kNone) data = data.substr(0, line);
    }
    if (!data.empty()) add(Kind::kData, data);
  }

  void skip_after_tag(char sign, bool is_block) {
    if (sign == '-') take(rest_.find_first_not_of(kSpaces));
    if (sign != '-' && sign != '+' && is_block && peek() == '\n') take(1);
  }

  void skip_comment() {
    const std::size_t end = rest_.find("#}");
    if (end == kNone) reject("a comment is not closed");
    const char sign = end > 0 ? peek(end - 1) : ' ';
    take(end + 2);
    skip_after_tag(sign, /*is_block=*/true);
  }

  void read_tag(bool is_block) {
    add(is_block ? Kind::kBlockStart : Kind::kPrintStart, "a tag");
    for (int open_braces = 0;;) {
      take(rest_.find_first_not_of(kSpaces));
      if (rest_.empty()) reject("a tag is not closed");
      const char first = peek();
      const std::size_t sign = first == '-' || (first == '+' && is_block) ? 1 : 0;
      if (open_braces == 0 && rest_.substr(sign).starts_with(is_block ? "%}" : "}}")) {
        add(Kind::kTagEnd, take(sign + 2));
        return skip_after_tag(first, is_block);
      }
      open_braces += first == '{' ? 1 : first == '}' ? -1 : 0;
      read_word(first);
    }
  }

  void read_word(char first) {
    if (first == '"' || first == '\'') return read_string(first);
    if (is_digit(first)) return read_number();
    if (is_in_name(first)) return add(Kind::kName, take(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin()));
    const bool is_pair = std::ranges::count(std::array{"==", "!=", "<=", ">=", "//", "**"}, rest_.substr(0, 2)) > 0;
    add(Kind::kSymbol, repair_utf8(take(is_pair ? 2 : 1)));
  }

  void read_number() {
    std::size_t end = 0;
    const auto skip_digits = [&](std::size_t from) {
      for (end = from; is_digit(peek(end));) ++end;
    };
    skip_digits(0);
    const bool is_index = tokens_.back().kind == Kind::kSymbol && tokens_.back().text == ".";  // As in a.0.1
    if (!is_index && peek(end) == '.' && is_digit(peek(end + 1))) skip_digits(end + 1);
    const std::size_t power = end + (peek(end + 1) == '-' || peek(end + 1) == '+' ? 2 : 1);
    if (!is_index && peek(end) == 'e' && is_digit(peek(power))) skip_digits(power);
    add(Kind::kNumber, take(end));
  }

  void read_string(char quote) {
    std::string text;
    for (take(1); peek() != quote;) {
      if (rest_.empty()) reject("a string is not closed");
      text += peek() == '\\' ? read_escape() : std::string(take(1));
    }
    take(1);
    add(Kind::kString, text);
  }

  std::string read_escape() {
    const char letter = peek(1);
    const std::string_view escape = take(2);
    if (const std::size_t at = std::string_view("nrtabfv\\'\"").find(letter); at != kNone)
      return {"\n\r\t\a\b\f\v\\'\""[at]};
    if (letter != 'x' && letter != 'u' && letter != 'U') return letter == '\n' ? "" : std::string(escape);
    const std::string_view digits = take(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    std::uint32_t code = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(end - digits.size(), end, code, 16).ptr != end || code > 0x10FFFF)
      reject("an escape is not valid");
    return utf8_of(static_cast<std::int32_t>(code));
  }

  std::string_view rest_;
  int line_ = 1;
  bool at_line_start_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  static const Pattern kLineEnd(R"(\r\n?)");
  std::string text = kLineEnd.replace(repair_utf8(source), [](Groups) { return "\n"; });
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace gloam::jinja
