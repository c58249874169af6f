// A template as a tree.
#pragma once

#include "text/jinja/value.h"

namespace gloam::jinja {

struct Expression {
  enum class Kind : std::uint8_t {
    kLiteral,    // `value`
    kName,       // `name`
    kList,       // [operands...]
    kTuple,      // (operands...)
    kDict,       // {operands[0]: operands[1], ...}
    kItem,       // operands[0][operands[1]], and an attribute likewise
    kSlice,      // operands[0][operands[1]:operands[2]:operands[3]]
    kOperator,   // `name`, between its two operands or before its one
    kCondition,  // operands[1] if operands[0] else operands[2]
    kCall,       // name(operands...)
    kMethod,     // operands[0].name(operands[1]...)
    kFilter,     // operands[0] | name(operands[1]...)
    kTest,       // operands[0] is name(operands[1]...)
  };

  Kind kind = Kind::kLiteral;
  std::string name;
  std::vector<Expression> operands;
  Value value;
  std::string keyword;  // If it is an argument that is given by name.
  int depth = 0;
};

struct Statement {
  enum class Kind : std::uint8_t {
    kPrint,  // {{ expressions[0] }}
    kIf,     // bodies[i] if expressions[i]. One more body is the else.
    kFor,    // for names... in expressions[0] if expressions[1]: bodies[0], else bodies[1]
    kSet,    // names... = expressions[0], or what bodies[0] prints. With an `owner`, owner.names[0]
    kMacro,  // owner(names...): bodies[0], with a default for each name in `expressions`
    kBreak,
    kContinue,
  };

  Kind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<std::vector<Statement>> bodies;
  std::vector<std::string> names;
  std::string owner;
};

using Body = std::vector<Statement>;

Body parse(std::string_view source);

}  // namespace gloam::jinja
