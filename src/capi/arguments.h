// What a C caller hands over, checked and copied.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "gloam/gloam.h"
#include "tasks/option.h"

namespace gloam::capi {

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail<UsageError>("{} is null", name);
  return pointer;
}

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// The fields of a struct of options, under the names that its task's table gives them.
class Fields {
 public:
  // A field that is zero or null is left out.
  void add(const char* name, const char* text);
  template <class Number>
  void add(const char* name, const Number* number) {
    if (number != nullptr) texts_.emplace_back(name, fmt::format("{}", *number));
  }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add(const char* name, Number number) {
    if (number != 0) add(name, &number);
  }
  // `item` is what an error calls one of them.
  void add_each(const char* name, const char* const* texts, std::size_t count, std::string_view item);

  // Sets the options from the fields, and then from those that are given by name.
  void set(const Options& options, const gloam_option* named, std::size_t count);

 private:
  OptionTexts texts_;
};

template <class Number>
Number within(Number value, double least, double most, std::string_view name) {
  if (static_cast<double>(value) >= least && static_cast<double>(value) <= most) return value;
  fail<UsageError>("{} is {}, but should be from {} to {}", name, value, least, most);
}

// Copies a struct of any release into one of this release. What it lacks stays zero, and what it adds must be zero.
void copy_sized(const void* given, void* known, std::size_t known_size, std::string_view name);

template <class Struct>
Struct read_struct(const Struct* given, std::string_view name) {
  Struct known{};
  if (given != nullptr) copy_sized(given, &known, sizeof known, name);
  return known;
}

// The items lie as far apart as the first says that they are long.
template <class Struct>
std::vector<Struct> read_structs(const Struct* first, std::size_t count, std::string_view name) {
  std::vector<Struct> items;
  for (const auto* place = reinterpret_cast<const char*>(first); items.size() < count; place += first->size)
    items.push_back(read_struct(reinterpret_cast<const Struct*>(required(place, name)), name));
  return items;
}

}  // namespace gloam::capi
