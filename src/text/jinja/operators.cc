#include <cmath>

#include "text/jinja/library.h"
#include "text/jinja/spelling.h"

namespace gloam::jinja {
namespace {

template <class Sequence>
Value joined(const Sequence& left, const Sequence& right, Index times = 1) {
  const std::size_t size = left.size() + right.size();
  if (size == 0) return Sequence();
  Budget::step(times = std::max<Index>(times, 0));
  if (times > 1) Budget::take(size * times * sizeof left[0]);
  Sequence whole;
  while (times-- > 0) {
    whole.insert(whole.end(), left.begin(), left.end());
    whole.insert(whole.end(), right.begin(), right.end());
  }
  return whole;
}

Value arithmetic(std::string_view name, const Value& left, const Value& right) {
  const double a = left.number();
  const double b = right.number();
  if (b == 0 && (name == "/" || name == "//" || name == "%")) fail<TemplateError>("it divides by zero");
  const double result = name == "+"    ? a + b
                        : name == "-"  ? a - b
                        : name == "*"  ? a * b
                        : name == "/"  ? a / b
                        : name == "//" ? std::floor(a / b)
                        : name == "%"  ? a - b * std::floor(a / b)
                                       : std::pow(a, b);
  const bool is_whole = left.is_whole() && right.is_whole() && name != "/" && (name != "**" || b >= 0);
  if (!std::isfinite(result) || (is_whole && std::abs(result) > 0x1p53)) fail<TemplateError>("a number is too large");
  return is_whole ? Value(static_cast<Index>(result)) : Value(result);
}

}  // namespace

Value Arguments::get(std::size_t place, std::string_view name, const Value& fallback) const {
  if (place < positional.size()) return positional[place];
  const auto found = std::ranges::find(named, name, &decltype(named)::value_type::first);
  return found != named.end() ? found->second : fallback;
}

Value apply_operator(std::string_view name, const Value& left, const Value& right) {
  if (name == "==" || name == "!=") return (left == right) == (name == "==");
  if (name == "<" || name == ">=") return (left < right) == (name == "<");
  if (name == ">" || name == "<=") return (right < left) == (name == ">");
  if (name == "in" || name == "not in") return right.contains(left) == (name == "in");
  if (name == "~") return joined(spelled(left), spelled(right));
  if (const Text* text = left.as<Text>(); text != nullptr && (name == "+" || name == "*"))
    return name == "+" ? joined(*text, right.text()) : joined(*text, Text(), right.whole());
  if (const List* items = left.as<List>()) {
    if (name == "+" && right.as<List>() != nullptr) return joined(*items, *right.as<List>());
    if (name == "*") return joined(*items, List(), right.whole());
  }
  return arithmetic(name, left, right);
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  if (sequence.as<Text>() == nullptr && sequence.as<List>() == nullptr) sequence.reject("a string or a list");
  const Index length = sequence.length();
  const Index stride = step.is_none() ? 1 : std::clamp(step.whole(), -length - 1, length + 1);
  if (stride == 0) fail<TemplateError>("a slice has a step of 0");
  const Index least = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool is_start) {
    if (bound.is_none()) return is_start == (stride > 0) ? least : length + least;
    return std::clamp(bound.whole() + (bound.whole() < 0 ? length : 0), least, length + least);
  };
  const auto cut = [&]<class Sequence>(const Sequence& whole) {
    Sequence part;
    for (Index at = place(start, true), end = place(stop, false); stride > 0 ? at < end : at > end; at += stride)
      part.push_back(whole[at]);
    return Value(std::move(part));
  };
  return sequence.as<List>() != nullptr ? cut(*sequence.as<List>()) : cut(sequence.text());
}

}  // namespace gloam::jinja
