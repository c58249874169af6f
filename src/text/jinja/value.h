// The values of a template, which behave as Python's do, and the budget that bounds the work on them.
#pragma once

#include <memory>
#include <variant>

#include "base/error.h"
#include "text/jinja/text.h"
#include "text/tools.h"

namespace gloam::jinja {

// What a template does wrong, or raises on purpose.
class TemplateError : public Error {
 public:
  using Error::Error;
};

// A template comes with a download, so it may take only so many steps and so much memory. While a budget exists, all
// values on its thread draw on it.
class Budget {
 public:
  Budget(Index steps, Index bytes);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static void step(Index count = 1);
  // For comparing or searching so many characters.
  static void scan(std::size_t characters) { step(1 + static_cast<Index>(characters / 16)); }
  // Memory is counted when it is taken, and never given back.
  static void take(std::size_t bytes);

 private:
  Index steps_;
  Index bytes_;
};

class Value;
struct Statement;

using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // In the order of insertion.

struct Undefined {
  std::string name;
};

// The index of a namespace() among those of one rendering. They are the only values that change.
struct Namespace {
  std::size_t index;
};

class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Value(Undefined undefined = {}) : content_(std::move(undefined)) {}
  Value(std::nullptr_t) : content_(nullptr) {}
  Value(bool truth) : content_(truth) {}
  Value(Index number) : content_(number) {}
  Value(double number) : content_(number) {}
  Value(Text text);
  Value(TextView text) : Value(Text(text)) {}
  Value(List items);
  Value(Dict members);
  Value(Namespace space) : content_(space) {}
  Value(const Statement* macro) : content_(macro) {}
  // NOLINTEND(google-explicit-constructor)
  Value(const char*) = delete;

  // All of its strings are foreign.
  static Value of_json(const ToolJson& json);
  static Value tuple(List items);

  // Null unless it is of that kind.
  template <class Kind>
  const Kind* as() const {
    if constexpr (std::is_same_v<Kind, Text> || std::is_same_v<Kind, List> || std::is_same_v<Kind, Dict>) {
      const auto* shared = std::get_if<std::shared_ptr<const Kind>>(&content_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<Kind>(&content_);
    }
  }

  bool is_defined() const { return as<Undefined>() == nullptr; }
  bool is_none() const { return as<std::nullptr_t>() != nullptr; }
  bool is_whole() const { return as<Index>() != nullptr || as<bool>() != nullptr; }
  bool is_number() const { return is_whole() || as<double>() != nullptr; }
  bool is_tuple() const { return is_tuple_; }
  bool is_true() const;

  // Each throws for a value of another kind.
  const Text& text() const;
  Index whole() const;
  double number() const;
  Index length() const;
  // What a loop over it sees: a list's items, a dict's keys or a string's characters.
  List items() const;

  // value[key]. Undefined if there is none.
  Value at(const Value& key) const;
  bool contains(const Value& part) const;

  bool operator==(const Value& other) const;
  bool operator<(const Value& other) const;

  [[noreturn]] void reject(std::string_view wanted) const;

 private:
  void nest(const Value& inner);

  std::variant<Undefined, std::nullptr_t, bool, Index, double, std::shared_ptr<const Text>, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, Namespace, const Statement*>
      content_;
  int depth_ = 0;
  bool is_tuple_ = false;
};

// Replaces the member, or adds it at the end.
void set_member(Dict& members, const Value& key, Value value);

// Appends, within the budget.
void append(Text& whole, TextView part);

}  // namespace gloam::jinja
