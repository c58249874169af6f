// The Jinja that chat templates are written in, rendered as transformers renders it.
#pragma once

#include <map>

#include "text/jinja/syntax.h"

namespace gloam::jinja {

using Variables = std::map<std::string, Value, std::less<>>;

// Both throw TemplateError. Any number of threads may render at once.
class Template {
 public:
  explicit Template(std::string_view source) : body_(parse(source)) {}

  // The memory that it may take grows with `input_bytes`, the size of the variables.
  Text render(const Variables& variables, Index input_bytes) const;

 private:
  Body body_;
};

}  // namespace gloam::jinja
