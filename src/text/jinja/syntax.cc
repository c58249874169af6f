#include "text/jinja/syntax.h"

#include <array>
#include <charconv>
#include <span>

#include "text/jinja/lexer.h"

namespace gloam::jinja {
namespace {

using Is = Token::Kind;
using Words = std::initializer_list<std::string_view>;
using enum Expression::Kind;

constexpr int kDeepestNesting = 100;

Expression literal(Value value) { return {.value = std::move(value)}; }

// By recursive descent, with Jinja's precedence.
class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  // Up to a block that starts with one of `ends`, whose word is left unread.
  Body body(Words ends) {
    const Nested nested(*this);
    Body statements;
    while (!accept(Is::kEnd)) {
      const int line = peek().line;
      if (peek().kind == Is::kData) {
        statements.push_back({Statement::Kind::kPrint, line, {literal(own_text(next().text))}});
      } else if (accept(Is::kPrintStart)) {
        statements.push_back({Statement::Kind::kPrint, line, {expression_list()}});
        expect(Is::kTagEnd);
      } else {
        expect(Is::kBlockStart);
        if (sees(ends)) return statements;
        statements.push_back(block());
        expect(Is::kTagEnd);
      }
    }
    if (ends.size() > 0) reject(fmt::format("{} is missing", *std::prev(ends.end())));
    return statements;
  }

 private:
  struct Nested {
    explicit Nested(Parser& parser) : parser(parser) {
      if (++parser.nesting_ > kDeepestNesting) parser.reject("it is nested too deeply");
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --parser.nesting_; }
    Parser& parser;
  };

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  const Token& next() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }
  bool sees(Words words, std::size_t ahead = 0) const {
    return (peek(ahead).kind == Is::kName || peek(ahead).kind == Is::kSymbol) &&
           std::ranges::count(words, peek(ahead).text) > 0;
  }
  bool accept(std::string_view word) { return sees({word}) && (next(), true); }
  bool accept(Is kind) { return peek().kind == kind && (next(), true); }
  void expect(std::string_view word) {
    if (!accept(word)) unexpected();
  }
  const std::string& expect(Is kind) { return peek().kind == kind ? next().text : (unexpected(), peek().text); }
  [[noreturn]] void unexpected() const { reject(fmt::format("{:?} is not expected here", peek().text.substr(0, 40))); }
  [[noreturn]] void reject(std::string_view problem) const { fail<TemplateError>("line {}: {}", peek().line, problem); }

  Body body_after_tag(Words ends) { return expect(Is::kTagEnd), body(ends); }

  Statement block() {
    using Kind = Statement::Kind;
    Statement statement{Kind::kIf, peek().line};
    const std::string& word = expect(Is::kName);
    if (word == "if") {
      do {
        statement.expressions.push_back(expression());
        statement.bodies.push_back(body_after_tag({"elif", "else", "endif"}));
      } while (accept("elif"));
      if (accept("else")) statement.bodies.push_back(body_after_tag({"endif"}));
    } else if (word == "generation") {  // transformers' mark on what the assistant said.
      statement.bodies.push_back(body_after_tag({"endgeneration"}));
    } else if (word == "for") {
      read_loop(statement);
    } else if (word == "macro") {
      read_macro(statement);
    } else if (word == "set") {
      read_assignment(statement);
    } else if (word == "break" || word == "continue") {
      statement.kind = word == "break" ? Kind::kBreak : Kind::kContinue;
    } else {
      reject(fmt::format("gloam has no tag {:?}", word));
    }
    if (!statement.bodies.empty()) next();  // The word that ends it.
    return statement;
  }

  std::vector<std::string> targets() {
    const bool is_bracketed = accept("(");
    std::vector<std::string> names = {expect(Is::kName)};
    while (accept(",")) names.push_back(expect(Is::kName));
    if (is_bracketed) expect(")");
    return names;
  }

  void read_loop(Statement& loop) {
    loop.kind = Statement::Kind::kFor;
    loop.names = targets();
    expect("in");
    loop.expressions.push_back(binary(0));
    loop.expressions.push_back(accept("if") ? expression() : literal(true));
    loop.bodies.push_back(body_after_tag({"else", "endfor"}));
    loop.bodies.push_back(accept("else") ? body_after_tag({"endfor"}) : Body());
  }

  void read_macro(Statement& macro) {
    macro.kind = Statement::Kind::kMacro;
    macro.owner = expect(Is::kName);
    expect("(");
    each_until(")", [&] {
      const std::string& name = macro.names.emplace_back(expect(Is::kName));
      macro.expressions.push_back(accept("=") ? expression() : literal(Undefined{name}));
    });
    macro.bodies.push_back(body_after_tag({"endmacro"}));
  }

  void read_assignment(Statement& assignment) {
    assignment.kind = Statement::Kind::kSet;
    if (sees({"."}, 1)) assignment.owner = expect(Is::kName), next();
    assignment.names = targets();
    if (accept("=")) return assignment.expressions.push_back(expression_list());
    assignment.bodies.push_back(body_after_tag({"endset"}));
  }

  template <class Read>
  void each_until(std::string_view closing, const Read& read) {
    while (!accept(closing)) {
      read();
      if (!sees({closing})) expect(",");
    }
  }

  Expression node(Expression::Kind kind, std::string name, std::vector<Expression> operands) const {
    Expression made{kind, std::move(name), std::move(operands)};
    for (const Expression& operand : made.operands) made.depth = std::max(made.depth, operand.depth + 1);
    if (made.depth > kDeepestNesting) reject("an expression is too long");
    return made;
  }

  template <class... Operands>
  static std::vector<Expression> list_of(Operands&&... operands) {
    std::vector<Expression> all;
    (all.push_back(std::forward<Operands>(operands)), ...);
    return all;
  }

  Expression expression_list() {
    std::vector<Expression> items = list_of(expression());
    if (!sees({","})) return std::move(items[0]);
    while (accept(",") && !sees({")"}) && peek().kind != Is::kTagEnd) items.push_back(expression());
    return node(kTuple, "", std::move(items));
  }

  Expression expression() {
    const Nested nested(*this);
    Expression result = binary(0);
    while (accept("if")) {
      Expression test = binary(0);
      result = node(kCondition, "",
                    list_of(std::move(test), std::move(result), accept("else") ? expression() : literal({})));
    }
    return result;
  }

  Expression binary(std::size_t level) {
    static constexpr std::size_t kComparisons = 2;
    static const std::array<std::vector<std::string_view>, 7> kLevels = {
        {{"or"},
         {"and"},
         {"==", "!=", "<", "<=", ">", ">=", "in", "not"},
         {"+", "-"},
         {"~"},
         {"*", "/", "//", "%"},
         {"**"}}};
    if (level == kLevels.size()) return filtered(unary());
    if (level == kComparisons && accept("not")) {
      const Nested nested(*this);
      return node(kOperator, "not", list_of(binary(level)));
    }
    Expression left = binary(level + 1);
    const auto sees_one = [&](std::string_view word) { return sees({word}); };
    for (bool is_first = true; std::ranges::any_of(kLevels.at(level), sees_one); is_first = false) {
      if (level == kComparisons && !is_first) reject("gloam has no chained comparisons");
      std::string name = next().text;
      if (name == "not") expect("in"), name = "not in";
      left = node(kOperator, name, list_of(std::move(left), binary(level + 1)));
    }
    return left;
  }

  Expression unary() {
    const Nested nested(*this);
    if (!sees({"-", "+"})) return postfixed(primary());
    std::string sign = next().text;
    return node(kOperator, std::move(sign), list_of(literal(Index{0}), unary()));
  }

  Expression primary() {
    if (peek().kind == Is::kString) {
      std::string text;
      while (peek().kind == Is::kString) text += next().text;
      return literal(own_text(text));
    }
    if (peek().kind == Is::kNumber) {
      const std::string& digits = next().text;
      const char* end = digits.data() + digits.size();
      Index whole = 0;
      const auto [stop, error] = std::from_chars(digits.data(), end, whole);
      return stop == end && error == std::errc() ? literal(whole) : literal(std::strtod(digits.c_str(), nullptr));
    }
    if (sees({"true", "True", "false", "False"})) return literal(next().text.size() == 4);
    if (accept("none") || accept("None")) return literal(nullptr);
    std::vector<Expression> items;
    if (accept("(")) {
      Expression inner = sees({")"}) ? node(kTuple, "", {}) : expression_list();
      return expect(")"), inner;
    }
    if (accept("[")) return each_until("]", [&] { items.push_back(expression()); }), node(kList, "", std::move(items));
    if (accept("{")) {
      each_until("}", [&] { items.push_back(expression()), expect(":"), items.push_back(expression()); });
      return node(kDict, "", std::move(items));
    }
    const std::string& name = expect(Is::kName);
    return sees({"("}) ? with_arguments(kCall, name, {}) : node(kName, name, {});
  }

  Expression with_arguments(Expression::Kind kind, const std::string& name, std::vector<Expression> operands) {
    if (accept("(")) {
      each_until(")", [&] {
        const std::string keyword = peek().kind == Is::kName && sees({"="}, 1) ? next().text : "";
        if (!keyword.empty()) next();
        operands.push_back(expression());
        operands.back().keyword = keyword;
      });
    }
    return node(kind, name, std::move(operands));
  }

  Expression postfixed(Expression owner) {
    while (sees({".", "["})) {
      if (next().text == "[") {
        owner = subscript(std::move(owner));
      } else if (peek().kind == Is::kNumber) {
        owner = node(kItem, "", list_of(std::move(owner), primary()));
      } else if (const std::string& name = expect(Is::kName); sees({"("})) {
        owner = with_arguments(kMethod, name, list_of(std::move(owner)));
      } else {
        owner = node(kItem, "", list_of(std::move(owner), literal(own_text(name))));
      }
    }
    return owner;
  }

  Expression subscript(Expression owner) {
    const auto bound = [&] { return sees({":", "]"}) ? literal(nullptr) : expression(); };
    std::vector<Expression> operands = list_of(std::move(owner), bound());
    const bool is_slice = sees({":"});
    while (is_slice && operands.size() < 4) operands.push_back(accept(":") ? bound() : literal(nullptr));
    expect("]");
    return node(is_slice ? kSlice : kItem, "", std::move(operands));
  }

  Expression filtered(Expression subject) {
    while (sees({"|", "is"})) {
      const bool is_test = next().text == "is";
      const bool is_negated = is_test && accept("not");
      const std::string& name = expect(Is::kName);
      std::vector<Expression> operands = list_of(std::move(subject));
      const bool has_bare_argument = peek().kind == Is::kString || peek().kind == Is::kNumber || sees({"[", "{"}) ||
                                     (peek().kind == Is::kName && !sees({"else", "or", "and", "if", "is"}));
      if (is_test && has_bare_argument) operands.push_back(postfixed(primary()));
      subject = with_arguments(is_test ? kTest : kFilter, name, std::move(operands));
      if (is_negated) subject = node(kOperator, "not", list_of(std::move(subject)));
    }
    return subject;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace

Body parse(std::string_view source) { return Parser(tokenize(source)).body({}); }

}  // namespace gloam::jinja
