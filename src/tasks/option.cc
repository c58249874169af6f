#include "tasks/option.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/ascii.h"
#include "base/json_shape.h"
#include "text/unicode.h"

namespace gloam {
namespace {

using nlohmann::json;
using Kind = Option::Kind;

template <class Number>
bool reads_as(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

// Text that is no number stays text, so that the option's own error says what it should be.
json number_in(std::string_view text) {
  text = trim(text);
  const std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  if (std::int64_t whole = 0; reads_as(digits, whole)) return whole;
  if (std::uint64_t large = 0; reads_as(digits, large)) return large;
  if (double number = 0; reads_as(digits, number)) return number;
  return text;
}

json value_of(Kind kind, const std::vector<std::string>& texts, const std::string& spelling) {
  const std::string& last = texts.back();
  switch (kind) {
    case Kind::kSwitch: {
      const std::string word = ascii_lower(last);
      return word == "true" || word == "1" ? json(true) : word == "false" || word == "0" ? json(false) : json(last);
    }
    case Kind::kInteger:
    case Kind::kNumber:
      return number_in(last);
    case Kind::kIntegers: {
      json numbers = json::array();
      for (const std::string& text : texts) {
        for (const auto part : std::views::split(text, ',')) numbers.push_back(number_in({part.begin(), part.end()}));
      }
      return numbers;
    }
    case Kind::kTexts:
    case Kind::kPhrases:
      return texts;
    case Kind::kJson:
      if (!trim(last).starts_with('{')) return last;
      if (const std::string fault = fault_in_json(last); !fault.empty())
        throw OptionError(spelling + " " + fault, spelling);
      return json::parse(last);
    default:
      return last;
  }
}

}  // namespace

std::vector<std::string> Option::spellings() const {
  std::vector<std::string> all = aliases;
  all.insert(all.begin(), name);
  return all;
}

void Option::assign(const Json& value, const std::string& spelling) const try {
  set(value);
} catch (const JsonError& error) {
  throw OptionError(error.what(), error.key);
} catch (const UsageError& error) {
  throw OptionError(error.what(), spelling);
}

Json Option::parse(const std::vector<std::string>& texts, const std::string& spelling) const {
  for (const std::string& text : texts) expect_utf8(text, spelling);
  return Json::of({{spelling, value_of(kind, texts, spelling)}}, "")[spelling];
}

const Option& option_named(const Options& options, std::string_view name) {
  return options.at(std::ranges::find(options, name, &Option::name) - options.begin());
}

void set_options(const Options& options, const OptionTexts& given) {
  std::map<const Option*, std::pair<std::string, std::vector<std::string>>> gathered;
  for (const auto& [name, text] : given) {
    const auto found = std::ranges::find_if(
        options, [&](const Option& option) { return std::ranges::count(option.spellings(), name) > 0; });
    if (found == options.end()) {
      std::vector<std::string> names(options.size());
      std::ranges::transform(options, names.begin(), &Option::name);
      throw OptionError(fmt::format("there is no option {:?} here; there are: {}", name, fmt::join(names, ", ")), name);
    }
    auto& [spelling, texts] = gathered[&*found];
    spelling = name;
    texts.push_back(text);
  }
  for (const auto& [option, values] : gathered)
    option->assign(option->parse(values.second, values.first), values.first);
}

namespace option {

double number_within(const Json& value, double least, double most) {
  const double number = value.number();
  if (!(number >= least && number <= most))
    value.reject(fmt::format("is {}, but should be from {} to {}", number, least, most));
  return number;
}

std::size_t choice_among(const Json& value, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, value.string());
  if (found == choices.end())
    value.reject(
        fmt::format("is {:?}, but should be one of: {}", value.string().substr(0, 60), fmt::join(choices, ", ")));
  return found - choices.begin();
}

std::string listed(const std::vector<std::string>& choices) { return fmt::format(":{{{}}}", fmt::join(choices, ",")); }

Option text(std::string name, std::string& target, std::string help) {
  return {std::move(name), Kind::kText, std::move(help), [&target](const Json& value) { target = value.string(); },
          target,          "TEXT"};
}

Option document(std::string name, std::string& target, std::string help) {
  Option option = text(std::move(name), target, std::move(help)).by_default("").shown_as("FILE");
  option.kind = Kind::kDocument;
  return option;
}

Option texts(std::string name, std::vector<std::string>& target, std::string help, Kind kind) {
  const auto set = [&target](const Json& value) {
    for (const Json& item : value.one_or_many()) target.push_back(item.string());
  };
  return {std::move(name), kind, std::move(help), set, "", kind == Kind::kPhrases ? "A,B" : "TEXT"};
}

}  // namespace option
}  // namespace gloam
