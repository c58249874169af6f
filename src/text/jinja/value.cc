#include "text/jinja/value.h"

#include <array>

namespace gloam::jinja {
namespace {

constexpr int kDeepestValue = 150;
constexpr std::size_t kAllocationBytes = 64;

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(Index steps, Index bytes) : steps_(steps), bytes_(bytes) { current_budget = this; }
Budget::~Budget() { current_budget = nullptr; }

void Budget::step(Index count) {
  if (current_budget == nullptr) return;
  current_budget->steps_ -= count;
  if (current_budget->steps_ < 0) fail<TemplateError>("it takes too many steps");
}

void Budget::take(std::size_t bytes) {
  if (current_budget == nullptr) return;
  if (std::cmp_greater(bytes, current_budget->bytes_)) fail<TemplateError>("it takes too much memory");
  current_budget->bytes_ -= static_cast<Index>(bytes);
}

Value::Value(Text text) {
  Budget::take(kAllocationBytes + text.size() * sizeof(char32_t));
  content_ = std::make_shared<const Text>(std::move(text));
}

Value::Value(List items) {
  Budget::take(kAllocationBytes + items.size() * sizeof(Value));
  for (const Value& item : items) nest(item);
  content_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members) {
  Budget::take(kAllocationBytes + members.size() * 2 * sizeof(Value));
  for (const auto& [key, value] : members) nest(key), nest(value);
  content_ = std::make_shared<const Dict>(std::move(members));
}

void Value::nest(const Value& inner) {
  depth_ = std::max(depth_, inner.depth_ + 1);
  if (depth_ > kDeepestValue) fail<TemplateError>("a value is nested more than {} deep", kDeepestValue);
}

Value Value::of_json(const ToolJson& json) {
  if (json.is_string()) return foreign_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer() && (!json.is_number_unsigned() || json.get<Index>() >= 0)) return json.get<Index>();
  if (json.is_number()) return json.get<double>();
  if (json.is_array()) {
    List items;
    for (const ToolJson& item : json) items.push_back(of_json(item));
    return items;
  }
  if (!json.is_object()) return nullptr;
  Dict members;
  for (const auto& [key, value] : json.items()) members.emplace_back(foreign_text(key), of_json(value));
  return members;
}

Value Value::tuple(List items) {
  Value value(std::move(items));
  value.is_tuple_ = true;
  return value;
}

bool Value::is_true() const {
  if (!is_defined() || is_none()) return false;
  if (is_number()) return number() != 0;
  return as<Namespace>() != nullptr || as<const Statement*>() != nullptr || length() > 0;
}

const Text& Value::text() const {
  if (const Text* text = as<Text>()) return *text;
  reject("a string");
}

Index Value::whole() const {
  if (const Index* number = as<Index>()) return *number;
  if (const bool* truth = as<bool>()) return *truth ? 1 : 0;
  reject("an integer");
}

double Value::number() const {
  if (const double* number = as<double>()) return *number;
  if (!is_whole()) reject("a number");
  return static_cast<double>(whole());
}

Index Value::length() const {
  if (const Text* text = as<Text>()) return std::ssize(*text);
  if (const List* items = as<List>()) return std::ssize(*items);
  if (const Dict* members = as<Dict>()) return std::ssize(*members);
  if (is_defined()) reject("a string, a list or a dict");
  return 0;
}

List Value::items() const {
  Budget::step(length());
  if (const List* items = as<List>()) return *items;
  List items;
  if (const Dict* members = as<Dict>()) {
    for (const auto& [key, value] : *members) items.push_back(key);
  } else if (const Text* text = as<Text>()) {
    for (const char32_t character : *text) items.emplace_back(Text(1, character));
  }
  return items;
}

Value Value::at(const Value& key) const {
  if (!is_defined()) reject("a value");
  if (const Dict* members = as<Dict>()) {
    const auto found = std::ranges::find(*members, key, &Dict::value_type::first);
    if (found != members->end()) return found->second;
  } else if (key.is_whole() && (as<List>() != nullptr || as<Text>() != nullptr)) {
    const Index index = key.whole() + (key.whole() < 0 ? length() : 0);
    if (index >= 0 && index < length()) return as<List>() != nullptr ? (*as<List>())[index] : Text(1, text()[index]);
  }
  return Undefined{key.as<Text>() != nullptr ? bytes_in(TextView(key.text()).substr(0, 60)) : "an item"};
}

bool Value::contains(const Value& part) const {
  if (const Text* text = as<Text>()) {
    Budget::scan(text->size() * (1 + part.text().size() / 16));
    return text->find(part.text()) != Text::npos;
  }
  return std::ranges::count(items(), part) > 0;
}

bool Value::operator==(const Value& other) const {
  Budget::step();
  if (is_whole() && other.is_whole()) return whole() == other.whole();
  if (is_number() && other.is_number()) return number() == other.number();
  if (content_.index() != other.content_.index()) return false;
  if (const Text* ours = as<Text>())
    return Budget::scan(std::min(ours->size(), other.text().size())), *ours == other.text();
  if (const List* ours = as<List>()) return is_tuple_ == other.is_tuple_ && *ours == *other.as<List>();
  if (const Dict* ours = as<Dict>()) {
    const auto is_shared = [&](const auto& member) { return other.at(member.first) == member.second; };
    return length() == other.length() && std::ranges::all_of(*ours, is_shared);
  }
  return is_none() || !is_defined();
}

bool Value::operator<(const Value& other) const {
  if (const Text* ours = as<Text>()) return Budget::scan(ours->size()), ours->compare(other.text()) < 0;
  if (as<List>() != nullptr && other.as<List>() != nullptr)
    return Budget::step(length()), std::ranges::lexicographical_compare(*as<List>(), *other.as<List>(), std::less<>());
  return is_whole() && other.is_whole() ? whole() < other.whole() : number() < other.number();
}

void Value::reject(std::string_view wanted) const {
  if (const Undefined* undefined = as<Undefined>()) fail<TemplateError>("{:?} is undefined", undefined->name);
  constexpr std::array kKinds = {"",         "none",   "a boolean", "an integer",  "a float",
                                 "a string", "a list", "a dict",    "a namespace", "a macro"};
  fail<TemplateError>("it has {} where {} is needed", kKinds.at(content_.index()), wanted);
}

void set_member(Dict& members, const Value& key, Value value) {
  const auto found = std::ranges::find(members, key, &Dict::value_type::first);
  if (found == members.end()) return void(members.emplace_back(key, std::move(value)));
  found->second = std::move(value);
}

void append(Text& whole, TextView part) {
  Budget::take(part.size() * sizeof(char32_t));
  whole += part;
}

}  // namespace gloam::jinja
