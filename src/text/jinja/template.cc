#include "text/jinja/template.h"

#include <deque>
#include <span>

#include "text/jinja/library.h"
#include "text/jinja/spelling.h"

namespace gloam::jinja {
namespace {

constexpr Index kMostSteps = 10'000'000;
constexpr Index kBaseBytes = 64'000'000;
constexpr Index kBytesPerInputByte = 128;
constexpr int kDeepestRecursion = 400;

// Variables that are set in a loop's body or in a macro do not outlive it.
struct Scope {
  const Scope* outer;
  Variables variables;
};

enum class Flow : std::uint8_t { kOn, kBreak, kContinue };

class Renderer {
 public:
  explicit Renderer(const Variables& variables) : top_{nullptr, variables} {}

  Text render(const Body& body) try { return capture(body, top_); } catch (const TemplateError& error) {
    fail<TemplateError>("line {}: {}", line_, error.what());
  }

 private:
  // After an exception the renderer is not used again, so nothing needs to be undone.
  template <class Work>
  auto deeper(const Work& work) {
    Budget::step();
    if (++depth_ > kDeepestRecursion) fail<TemplateError>("its macros call each other too deeply");
    auto result = work();
    --depth_;
    return result;
  }

  Text capture(const Body& body, Scope& scope) {
    Text out;
    run(body, scope, out);
    return out;
  }

  Flow run(const Body& body, Scope& scope, Text& out) {
    for (const Statement& statement : body) {
      line_ = statement.line;
      if (const Flow flow = deeper([&] { return run(statement, scope, out); }); flow != Flow::kOn) return flow;
    }
    return Flow::kOn;
  }

  Flow run(const Statement& statement, Scope& scope, Text& out) {
    const std::vector<Expression>& expressions = statement.expressions;
    switch (statement.kind) {
      using enum Statement::Kind;
      case kPrint:
        append(out, spelled(evaluate(expressions[0], scope)));
        break;
      case kIf:
        for (std::size_t i = 0; i < statement.bodies.size(); ++i) {
          if (i == expressions.size() || evaluate(expressions[i], scope).is_true())
            return run(statement.bodies[i], scope, out);
        }
        break;
      case kFor:
        return run_loop(statement, scope, out);
      case kSet:
        assign(statement,
               expressions.empty() ? Value(capture(statement.bodies[0], scope)) : evaluate(expressions[0], scope),
               scope);
        break;
      case kMacro:
        scope.variables[statement.owner] = &statement;
        break;
      case kBreak:
        return Flow::kBreak;
      case kContinue:
        return Flow::kContinue;
    }
    return Flow::kOn;
  }

  void assign(const Statement& statement, const Value& value, Scope& scope) {
    const std::vector<std::string>& names = statement.names;
    if (!statement.owner.empty()) {
      const Value owner = look_up(statement.owner, scope);
      if (owner.as<Namespace>() == nullptr) owner.reject("a namespace");
      return void(namespaces_[owner.as<Namespace>()->index][names[0]] = value);
    }
    const List parts = names.size() == 1 ? List{value} : value.items();
    if (parts.size() != names.size())
      fail<TemplateError>("{} values cannot be given {} names", parts.size(), names.size());
    for (std::size_t i = 0; i < names.size(); ++i) scope.variables[names[i]] = parts[i];
  }

  Flow run_loop(const Statement& loop, Scope& scope, Text& out) {
    List items = evaluate(loop.expressions[0], scope).items();
    Budget::take(items.size() * sizeof(Value));
    std::erase_if(items, [&](const Value& item) {
      Scope inner{&scope};
      assign(loop, item, inner);
      return !evaluate(loop.expressions[1], inner).is_true();
    });
    if (items.empty()) return run(loop.bodies[1], scope, out);
    const Namespace state = new_namespace();
    for (Index index = 0, count = std::ssize(items); index < count; ++index) {
      Budget::step(10);
      namespaces_[state.index] = {{"index", index + 1},
                                  {"index0", index},
                                  {"revindex", count - index},
                                  {"revindex0", count - index - 1},
                                  {"first", index == 0},
                                  {"last", index == count - 1},
                                  {"length", count},
                                  {"previtem", index > 0 ? items[index - 1] : Undefined{"previtem"}},
                                  {"nextitem", index + 1 < count ? items[index + 1] : Undefined{"nextitem"}}};
      Scope inner{&scope, {{"loop", state}}};
      assign(loop, items[index], inner);
      if (run(loop.bodies[0], inner, out) == Flow::kBreak) break;
    }
    namespaces_[state.index].clear();
    return Flow::kOn;
  }

  Namespace new_namespace() {
    Budget::take(4 * sizeof(Variables));
    namespaces_.emplace_back();
    return {namespaces_.size() - 1};
  }

  static Value look_up(const std::string& name, const Scope& scope) {
    for (const Scope* place = &scope; place != nullptr; place = place->outer) {
      if (const auto found = place->variables.find(name); found != place->variables.end()) return found->second;
    }
    // Templates ask whether this function is defined.
    return name == "strftime_now" ? Value(true) : Undefined{name.substr(0, 60)};
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    return deeper([&] { return evaluate_unchecked(expression, scope); });
  }

  Value evaluate_unchecked(const Expression& expression, const Scope& scope) {
    using enum Expression::Kind;
    const std::string& name = expression.name;
    const std::span<const Expression> operands = expression.operands;
    const auto operand = [&](std::size_t index) { return evaluate(operands[index], scope); };
    switch (expression.kind) {
      case kLiteral:
        return expression.value;
      case kName:
        return look_up(name, scope);
      case kCondition:
        return operand(operand(0).is_true() ? 1 : 2);
      case kCall:
        return call(name, arguments_of(operands, scope), scope);
      case kList:
        return arguments_of(operands, scope).positional;
      case kTuple:
        return Value::tuple(arguments_of(operands, scope).positional);
      case kDict:
        return dict_of(arguments_of(operands, scope).positional);
      default:
        break;
    }
    Value subject = operand(0);
    if (expression.kind == kOperator && name == "not") return !subject.is_true();
    if (expression.kind == kOperator && (name == "and" || name == "or"))
      return subject.is_true() == (name == "or") ? subject : operand(1);
    return apply(expression, subject, arguments_of(operands.subspan(1), scope));
  }

  Value apply(const Expression& expression, const Value& subject, const Arguments& rest) const {
    using enum Expression::Kind;
    if (expression.kind == kOperator) return apply_operator(expression.name, subject, rest.get(0));
    if (expression.kind == kSlice) return slice(subject, rest.get(0), rest.get(1), rest.get(2));
    if (expression.kind == kMethod) return call_method(subject, expression.name, rest);
    if (expression.kind == kFilter) return apply_filter(subject, expression.name, rest);
    if (expression.kind == kTest) return passes_test(subject, expression.name, rest);
    const Namespace* space = subject.as<Namespace>();
    if (space == nullptr) return subject.at(rest.get(0));
    const std::string key = bytes_in(spelled(rest.get(0)));
    const auto found = namespaces_[space->index].find(key);
    return found != namespaces_[space->index].end() ? found->second : Undefined{key.substr(0, 60)};
  }

  static Value dict_of(const List& keys_and_values) {
    Dict members;
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2)
      set_member(members, keys_and_values[i], keys_and_values[i + 1]);
    return members;
  }

  Arguments arguments_of(std::span<const Expression> operands, const Scope& scope) {
    Arguments arguments;
    for (const Expression& operand : operands) {
      Value value = evaluate(operand, scope);
      operand.keyword.empty() ? void(arguments.positional.push_back(std::move(value)))
                              : void(arguments.named.emplace_back(operand.keyword, std::move(value)));
    }
    return arguments;
  }

  Value call(const std::string& name, const Arguments& arguments, const Scope& scope) {
    if (const Value callee = look_up(name, scope); callee.as<const Statement*>() != nullptr) {
      const Statement& macro = **callee.as<const Statement*>();
      Scope inner{&top_};
      for (std::size_t i = 0; i < macro.names.size(); ++i) {
        Value given = arguments.get(i, macro.names[i]);
        inner.variables[macro.names[i]] = given.is_defined() ? std::move(given) : evaluate(macro.expressions[i], inner);
      }
      return capture(macro.bodies[0], inner);
    }
    if (name != "namespace") return call_function(name, arguments);
    const Namespace made = new_namespace();
    const Value members = call_function("dict", arguments);
    for (const auto& [key, value] : *members.as<Dict>()) namespaces_[made.index][bytes_in(key.text())] = value;
    return made;
  }

  Scope top_;
  std::deque<Variables> namespaces_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Text Template::render(const Variables& variables, Index input_bytes) const {
  const Budget budget(kMostSteps + 8 * input_bytes, kBaseBytes + kBytesPerInputByte * input_bytes);
  return Renderer(variables).render(body_);
}

}  // namespace gloam::jinja
