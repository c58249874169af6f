// What a template can apply to values: operators, methods, filters, tests and functions.
#pragma once

#include "text/jinja/value.h"

namespace gloam::jinja {

struct Arguments {
  List positional;
  std::vector<std::pair<std::string, Value>> named;

  // By its place, or else by its name.
  Value get(std::size_t place, std::string_view name = "", const Value& fallback = {}) const;
};

// Not `and`, `or` and `not`, which need no more than the truth of a value.
Value apply_operator(std::string_view name, const Value& left, const Value& right);
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

Value call_method(const Value& owner, std::string_view name, const Arguments& arguments);
Value call_function(std::string_view name, const Arguments& arguments);
Value apply_filter(const Value& subject, std::string_view name, const Arguments& arguments);
bool passes_test(const Value& subject, std::string_view name, const Arguments& arguments);

}  // namespace gloam::jinja
