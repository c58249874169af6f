// An option is declared once, in its task's table, with its type, range, default and help. The command line, the
// server, C and Python all read those tables, so a new option reaches all four without another line.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "models/facts.h"

namespace gloam {

// The largest count of tokens that an option takes.
inline constexpr Index kMostTokens = 2'147'483'647;

// An option's value cannot be honoured.
class OptionError : public UsageError {
 public:
  OptionError(const std::string& message, std::string key) : UsageError(message), key(std::move(key)) {}

  std::string key;  // The option, or the part of it, such as "logit_bias.7".
};

struct Option {
  enum class Kind : std::uint8_t {
    kSwitch,
    kInteger,
    kNumber,
    kText,
    kIntegers,  // As text, they are separated by commas, or the option is repeated.
    kTexts,     // As text, the option is repeated.
    kPhrases,   // The same, but the command line also takes them separated by commas.
    kJson,      // An object, or else one word.
    kDocument,  // JSON that is kept as its text. The command line reads it from a file.
  };

  std::string name;  // In snake_case. Its flag has hyphens.
  Kind kind;
  std::string help;
  std::function<void(const Json& value)> set;  // It throws for a wrong value.
  std::string usual;                           // The default, for the help.
  std::string placeholder;                     // What the help calls its value.

  std::vector<std::string> aliases;      // Other names that every front end takes.
  std::string flag;                      // The name that the command line shows, if it is another.
  std::optional<double> most_over_http;  // A tighter bound for the server's clients.
  Task task = Task::kNone;               // Of an option for loading: the one task that it bears on, if any.

  Option&& by_default(std::string text) && { return usual = std::move(text), std::move(*this); }
  Option&& shown_as(std::string text) && { return placeholder = std::move(text), std::move(*this); }
  Option&& also(std::vector<std::string> names) && { return aliases = std::move(names), std::move(*this); }
  Option&& flagged(std::string spelling) && { return flag = std::move(spelling), std::move(*this); }
  Option&& over_http_at_most(double most) && { return most_over_http = most, std::move(*this); }
  Option&& only_for(Task only) && { return task = only, std::move(*this); }

  // Its name, and then its aliases.
  std::vector<std::string> spellings() const;

  // Throws OptionError for a wrong value. `spelling` is what the caller calls the option.
  void assign(const Json& value, const std::string& spelling) const;
  // Its value, from each time that it was given as text.
  Json parse(const std::vector<std::string>& texts, const std::string& spelling) const;
};

// Bound to one struct's members, which must outlive it.
using Options = std::vector<Option>;

// The one of that name, which must be among them.
const Option& option_named(const Options& options, std::string_view name);

// Names and values, in order, as C gives them. Throws OptionError for an unknown name, and lists the known ones.
using OptionTexts = std::vector<std::pair<std::string, std::string>>;
void set_options(const Options& options, const OptionTexts& given);

// What tables are written in. A target that is not a std::optional supplies the default for the help.
namespace option {

double number_within(const Json& value, double least, double most);
// The index of the value among the choices.
std::size_t choice_among(const Json& value, const std::vector<std::string>& choices);
std::string listed(const std::vector<std::string>& choices);

template <class Number>
std::string shown(const Number& value) {
  return fmt::format("{}", value);
}

template <class Number>
std::string shown(const std::optional<Number>& /*value*/) {
  return "";
}

template <class Target>
Option toggle(std::string name, Target& target, std::string help) {
  return {std::move(name), Option::Kind::kSwitch, std::move(help),
          [&target](const Json& value) { target = value.boolean(); }};
}

template <class Target>
Option integer(std::string name, Target& target, Index least, Index most, std::string help) {
  const auto set = [&target, least, most](const Json& value) { target = value.integer(least, most); };
  return {std::move(name), Option::Kind::kInteger, std::move(help), set, shown(target), "N"};
}

template <class Target>
Option number(std::string name, Target& target, double least, double most, std::string help) {
  const auto set = [&target, least, most](const Json& value) { target = number_within(value, least, most); };
  return {std::move(name), Option::Kind::kNumber, std::move(help), set, shown(target), "X"};
}

// Any 64 bits, signed or not.
template <class Target>
Option seed(Target& target, std::string help) {
  return integer("seed", target, INT64_MIN, INT64_MAX, std::move(help));
}

Option text(std::string name, std::string& target, std::string help);
Option document(std::string name, std::string& target, std::string help);
Option texts(std::string name, std::vector<std::string>& target, std::string help,
             Option::Kind kind = Option::Kind::kTexts);

// The choices are in the order of the enumeration's values.
template <class Enumeration>
Option choice(std::string name, Enumeration& target, const std::vector<std::string>& choices, std::string help) {
  const auto set = [&target, choices](const Json& value) {
    target = static_cast<Enumeration>(choice_among(value, choices));
  };
  return {std::move(name), Option::Kind::kText, std::move(help), set, choices.at(static_cast<std::size_t>(target)),
          listed(choices)};
}

}  // namespace option
}  // namespace gloam
