// Values as text, the way Python writes them.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace gloam::jinja {

// str(value)
Text spelled(const Value& value);

// The arguments of json.dumps.
struct JsonStyle {
  bool ensures_ascii = false;
  std::optional<Index> indent;
  Text between_items;
  Text after_key;
  bool sorts_keys = false;
};

Text as_json(const Value& value, const JsonStyle& style);

}  // namespace gloam::jinja
