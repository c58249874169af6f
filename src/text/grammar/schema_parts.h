// Reading a JSON Schema: its references, its types, and the keywords that cannot be held.
#pragma once

#include <set>

#include "base/error.h"
#include "text/tools.h"

namespace gloam {

class SchemaError : public UsageError {
 public:
  using UsageError::UsageError;
};

class SchemaReader {
 public:
  // The root must outlive it.
  explicit SchemaReader(const ToolJson& root) : root_(root) {}

  // The same schema as one object, with its $ref and allOf merged in. `false` is an empty list of types.
  ToolJson flattened(const ToolJson& schema, int depth = 0);

  // Takes anyOf or oneOf out of a flattened schema, and merges the rest into each choice. Without, it is its own
  // choice.
  std::vector<ToolJson> choices_of(ToolJson schema);

  // Of a flattened schema, with "integer" wherever there is "number".
  static std::set<std::string> types_of(const ToolJson& schema);

  void cannot_hold(const std::string& keyword) { unheld_.insert(keyword); }
  const std::set<std::string>& unheld() const { return unheld_; }

 private:
  ToolJson merged(ToolJson whole, const ToolJson& more);
  void merge_properties(ToolJson& whole, const ToolJson& more);
  bool exclude_each_other(const ToolJson& a, const ToolJson& b, int depth);
  void spend(const ToolJson& copied);

  const ToolJson& root_;
  std::set<std::string> unheld_;
  std::size_t copied_bytes_ = 0;
};

}  // namespace gloam
