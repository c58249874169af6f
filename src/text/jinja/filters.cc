// Jinja's filters and tests, with transformers' own tojson.
#include <cmath>
#include <map>

#include "text/jinja/library.h"
#include "text/jinja/spelling.h"

namespace gloam::jinja {
namespace {

using Filter = Value (*)(const Value& subject, const Arguments& arguments);
using Test = bool (*)(const Value& subject);

// "a.b" is item["a"]["b"], and nothing is the item itself.
Value attribute_of(Value item, const Value& path) {
  if (path.as<Text>() == nullptr) return path.is_whole() ? item.at(path) : item;
  for (const Value& key : call_method(path, "split", {{own_text(".")}}).items()) item = item.at(key);
  return item;
}

Arguments from_place(const Arguments& arguments, Index first) {
  const List& all = arguments.positional;
  return {{all.begin() + std::min(first, std::ssize(all)), all.end()}, arguments.named};
}

template <bool Keeps, bool ByAttribute>
Value select(const Value& subject, const Arguments& arguments) {
  const Value test = arguments.get(ByAttribute ? 1 : 0);
  List kept;
  for (const Value& item : subject.is_true() ? subject.items() : List()) {
    const Value tested = ByAttribute ? attribute_of(item, arguments.get(0)) : item;
    const bool passes = test.is_defined()
                            ? passes_test(tested, bytes_in(test.text()), from_place(arguments, ByAttribute ? 2 : 1))
                            : tested.is_true();
    if (passes == Keeps) kept.push_back(item);
  }
  return kept;
}

Value map(const Value& subject, const Arguments& arguments) {
  List results;
  for (const Value& item : subject.is_true() ? subject.items() : List()) {
    Value result = arguments.positional.empty()
                       ? attribute_of(item, arguments.get(0, "attribute"))
                       : apply_filter(item, bytes_in(arguments.get(0).text()), from_place(arguments, 1));
    results.push_back(result.is_defined() ? std::move(result) : arguments.get(SIZE_MAX, "default"));
  }
  return results;
}

Value sort_key(const Value& item) { return item.as<Text>() != nullptr ? Value(lower(item.text())) : item; }

Value sorted(List items, const Value& attribute, bool reverses) {
  std::ranges::stable_sort(items, [&](const Value& a, const Value& b) {
    return sort_key(attribute_of(reverses ? b : a, attribute)) < sort_key(attribute_of(reverses ? a : b, attribute));
  });
  return items;
}

Value unique(const Value& subject, const Arguments& /*arguments*/) {
  List kept;
  for (const Value& item : subject.items()) {
    if (std::ranges::count(kept, sort_key(item), sort_key) == 0) kept.push_back(item);
  }
  return kept;
}

Value join(const Value& subject, const Arguments& arguments) {
  List parts;
  for (const Value& item : subject.items())
    parts.emplace_back(spelled(attribute_of(item, arguments.get(1, "attribute"))));
  return call_method(spelled(arguments.get(0, "d")), "join", {{parts}});
}

Value indent(const Value& subject, const Arguments& arguments) {
  const Value width = arguments.get(0, "width", Index{4});
  const Value margin = width.is_whole() ? apply_operator("*", own_text(" "), width) : width;
  const Value line_end = own_text("\n");
  List lines = call_method(subject, "split", {{line_end}}).items();
  for (Value& line : lines) {
    const bool indents = &line == lines.data() ? arguments.get(1, "first").is_true()
                                               : line.is_true() || arguments.get(2, "blank").is_true();
    if (indents) line = apply_operator("+", margin, line);
  }
  return call_method(line_end, "join", {{lines}});
}

Value to_json(const Value& subject, const Arguments& arguments) {
  JsonStyle style{.ensures_ascii = arguments.get(0, "ensure_ascii").is_true(),
                  .sorts_keys = arguments.get(3, "sort_keys").is_true()};
  if (const Value width = arguments.get(1, "indent"); width.is_whole())
    style.indent = std::clamp<Index>(width.whole(), 0, 100);
  const Value separators = arguments.get(2, "separators");
  style.between_items = separators.is_true() ? separators.at(Index{0}).text() : foreign_text(style.indent ? "," : ", ");
  style.after_key = separators.is_true() ? separators.at(Index{1}).text() : foreign_text(": ");
  return as_json(subject, style);
}

Value by_default(const Value& subject, const Arguments& arguments) {
  const bool is_kept = arguments.get(1, "boolean").is_true() ? subject.is_true() : subject.is_defined();
  return is_kept ? subject : arguments.get(0, "default_value", Text());
}

double number_in(const Value& subject) {
  const double number =
      subject.is_number() ? subject.number() : std::strtod(bytes_in(spelled(subject)).c_str(), nullptr);
  return std::abs(number) < 0x1p62 ? number : 0;
}

Value length(const Value& subject, const Arguments& /*arguments*/) { return subject.length(); }

const std::map<std::string_view, Filter> kFilters = {
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"map", map},
    {"unique", unique},
    {"join", join},
    {"indent", indent},
    {"tojson", to_json},
    {"default", by_default},
    {"d", by_default},
    {"length", length},
    {"count", length},
    {"string", [](const Value& x, const Arguments&) -> Value { return spelled(x); }},
    {"safe", [](const Value& x, const Arguments&) -> Value { return spelled(x); }},
    {"list", [](const Value& x, const Arguments&) -> Value { return x.items(); }},
    {"first", [](const Value& x, const Arguments&) { return Value(x.items()).at(Index{0}); }},
    {"last", [](const Value& x, const Arguments&) { return Value(x.items()).at(Index{-1}); }},
    {"int", [](const Value& x, const Arguments&) -> Value { return static_cast<Index>(number_in(x)); }},
    {"float", [](const Value& x, const Arguments&) -> Value { return number_in(x); }},
    {"abs", [](const Value& x, const Arguments&) { return x.number() < 0 ? apply_operator("-", Index{0}, x) : x; }},
    {"min", [](const Value& x, const Arguments&) { return sorted(x.items(), {}, false).at(Index{0}); }},
    {"max", [](const Value& x, const Arguments&) { return sorted(x.items(), {}, true).at(Index{0}); }},
    {"reverse", [](const Value& x, const Arguments&) { return slice(x, nullptr, nullptr, Index{-1}); }},
    {"items", [](const Value& x, const Arguments&) { return x.is_defined() ? call_method(x, "items", {}) : List(); }},
    {"dictsort",
     [](const Value& x, const Arguments&) { return sorted(call_method(x, "items", {}).items(), Index{0}, false); }},
    {"sort",
     [](const Value& x, const Arguments& how) {
       return sorted(x.items(), how.get(2, "attribute"), how.get(0, "reverse").is_true());
     }},
};

template <class... Kinds>
bool is_one_of(const Value& subject) {
  return ((subject.as<Kinds>() != nullptr) || ...);
}

const std::map<std::string_view, Test> kTests = {
    {"defined", [](const Value& x) { return x.is_defined(); }},
    {"undefined", is_one_of<Undefined>},
    {"none", is_one_of<std::nullptr_t>},
    {"boolean", is_one_of<bool>},
    {"integer", is_one_of<Index>},
    {"float", is_one_of<double>},
    {"number", is_one_of<bool, Index, double>},
    {"string", is_one_of<Text>},
    {"mapping", is_one_of<Dict>},
    {"iterable", is_one_of<Text, List, Dict, Undefined>},
    {"sequence", is_one_of<Text, List, Dict, Undefined>},
    {"callable", is_one_of<const Statement*, Undefined>},
    {"true", [](const Value& x) { return is_one_of<bool>(x) && x.is_true(); }},
    {"false", [](const Value& x) { return is_one_of<bool>(x) && !x.is_true(); }},
    {"odd", [](const Value& x) { return x.whole() % 2 != 0; }},
    {"even", [](const Value& x) { return x.whole() % 2 == 0; }},
};

const std::map<std::string_view, std::string_view> kComparisons = {
    {"equalto", "=="}, {"eq", "=="}, {"==", "=="}, {"sameas", "=="}, {"ne", "!="},
    {"!=", "!="},      {"lt", "<"},  {"<", "<"},   {"le", "<="},     {"<=", "<="},
    {"gt", ">"},       {">", ">"},   {"ge", ">="}, {">=", ">="},     {"in", "in"}};

}  // namespace

Value apply_filter(const Value& subject, std::string_view name, const Arguments& arguments) {
  if (const auto found = kFilters.find(name); found != kFilters.end()) return found->second(subject, arguments);
  for (const std::string_view method : {"trim", "upper", "lower", "capitalize", "title", "replace"}) {
    if (name == method) return call_method(spelled(subject), name == "trim" ? "strip" : name, arguments);
  }
  fail<TemplateError>("gloam has no filter {:?}", name);
}

bool passes_test(const Value& subject, std::string_view name, const Arguments& arguments) {
  if (const auto found = kTests.find(name); found != kTests.end()) return found->second(subject);
  if (const auto found = kComparisons.find(name); found != kComparisons.end())
    return apply_operator(found->second, subject, arguments.get(0)).is_true();
  if (name == "divisibleby") return !apply_operator("%", subject, arguments.get(0)).is_true();
  fail<TemplateError>("gloam has no test {:?}", name);
}

}  // namespace gloam::jinja
