// The methods of Python's strings and dicts, and the functions that transformers gives a template.
#include <array>
#include <ctime>

#include "text/jinja/library.h"
#include "text/jinja/spelling.h"

namespace gloam::jinja {
namespace {

constexpr Index kLongestRange = 100'000;  // As in Jinja's sandbox.

// At most `most` cuts, unless that is negative. Without a separator, at each run of white space.
List split(TextView text, const Text* separator, Index most) {
  if (separator != nullptr && separator->empty()) fail<TemplateError>("it splits at an empty string");
  List parts;
  if (separator == nullptr) text = lstrip(text);
  for (; most != 0; --most) {
    const std::size_t at =
        separator != nullptr ? text.find(*separator) : std::ranges::find_if(text, is_space) - text.begin();
    if (at >= text.size()) break;
    parts.emplace_back(text.substr(0, at));
    text = separator != nullptr ? text.substr(at + separator->size()) : lstrip(text.substr(at));
  }
  if (separator != nullptr || !text.empty()) parts.emplace_back(text);
  return parts;
}

Text join(const Text& joint, const List& parts) {
  Text whole;
  for (const Value& part : parts) append(whole, &part == parts.data() ? TextView() : joint), append(whole, part.text());
  return whole;
}

Text capitalized(TextView text) { return upper(text.substr(0, 1)) + lower(text.substr(text.empty() ? 0 : 1)); }

Text titled(const Text& text) {
  Text small = lower(text);
  const Text large = upper(text);
  for (bool follows_letter = false; char32_t& character : small) {
    const char32_t capital = large[&character - small.data()];
    if (!std::exchange(follows_letter, capital != character)) character = capital;
  }
  return small;
}

Value text_method(const Text& text, std::string_view name, const Arguments& arguments) {
  const Value first = arguments.get(0, "sep");
  const Text* given = first.as<Text>();
  Budget::scan(text.size() * (1 + (given != nullptr ? given->size() / 16 : 0)));
  if (name == "strip") return rstrip(lstrip(text, given), given);
  if (name == "lstrip") return lstrip(text, given);
  if (name == "rstrip") return rstrip(text, given);
  if (name == "upper") return upper(text);
  if (name == "lower") return lower(text);
  if (name == "capitalize") return capitalized(text);
  if (name == "title") return titled(text);
  if (name == "join") return join(text, first.items());
  if (name == "split") return split(text, given, std::max<Index>(arguments.get(1, "maxsplit", Index{-1}).whole(), -1));
  if (name == "count") return std::ssize(split(text, &first.text(), -1)) - 1;
  if (name == "find") return static_cast<Index>(text.find(first.text()));
  if (name == "rfind") return static_cast<Index>(text.rfind(first.text()));
  if (name == "replace") {
    const Index most = std::max<Index>(arguments.get(2, "count", Index{-1}).whole(), -1);
    return join(arguments.get(1).text(), split(text, &first.text(), most));
  }
  if (name == "startswith" || name == "endswith") {
    return std::ranges::any_of(given != nullptr ? List{first} : first.items(), [&](const Value& end) {
      Budget::scan(end.text().size());
      return name == "startswith" ? text.starts_with(end.text()) : text.ends_with(end.text());
    });
  }
  fail<TemplateError>("gloam has no method {:?} of a string", name);
}

Value range(const Arguments& arguments) {
  const auto bounded = [](const Value& number) {
    return std::clamp(number.whole(), -(Index{1} << 60), Index{1} << 60);
  };
  const bool has_start = arguments.positional.size() > 1;
  const Index stop = bounded(arguments.get(has_start ? 1 : 0));
  const Index step = bounded(arguments.get(2, "", Index{1}));
  List numbers;
  for (Index at = has_start ? bounded(arguments.get(0)) : 0; step > 0 ? at < stop : at > stop; at += step) {
    if (std::ssize(numbers) == kLongestRange) fail<TemplateError>("a range has more than {} numbers", kLongestRange);
    numbers.emplace_back(at);
  }
  return numbers;
}

Value time_now(const Text& format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 256> text{};
  return foreign_text(
      {text.data(), std::strftime(text.data(), text.size(), bytes_in(format).c_str(), localtime_r(&now, &local))});
}

}  // namespace

Value call_method(const Value& owner, std::string_view name, const Arguments& arguments) {
  if (const Text* text = owner.as<Text>()) return text_method(*text, name, arguments);
  const Dict* members = owner.as<Dict>();
  if (members == nullptr) owner.reject(fmt::format("something with the method {:?}", name));
  if (name == "get")
    return owner.contains(arguments.get(0)) ? owner.at(arguments.get(0)) : arguments.get(1, "", nullptr);
  if (name == "keys") return owner.items();
  if (name != "items" && name != "values") fail<TemplateError>("gloam has no method {:?} of a dict", name);
  List items;
  for (const auto& [key, value] : *members) items.push_back(name == "items" ? Value::tuple({key, value}) : value);
  return items;
}

Value call_function(std::string_view name, const Arguments& arguments) {
  if (name == "range") return range(arguments);
  if (name == "strftime_now") return time_now(arguments.get(0).text());
  if (name == "raise_exception") throw TemplateError(bytes_in(spelled(arguments.get(0)).substr(0, 300)));
  if (name != "dict") fail<TemplateError>("there is no function {:?}", name);
  const Value first = arguments.get(0);
  Dict members = first.as<Dict>() != nullptr ? *first.as<Dict>() : Dict();
  for (const auto& [key, value] : arguments.named) set_member(members, own_text(key), value);
  return members;
}

}  // namespace gloam::jinja
