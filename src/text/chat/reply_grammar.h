// The replies that a request allows: a document of its schema, or calls whose arguments fit their tools.
#pragma once

#include "base/watcher.h"
#include "text/chat/reply_parser.h"
#include "text/grammar/grammar.h"

namespace gloam {

// A schema, or a tool's, cannot be held.
class UnheldSchema : public UsageError {
 public:
  UnheldSchema(const std::string& message, bool is_of_tool) : UsageError(message), is_of_tool(is_of_tool) {}

  bool is_of_tool;
};

struct ReplyRules {
  std::string schema;            // Of the content, as JSON. Empty if that is free.
  bool schema_is_strict = true;  // Otherwise a keyword that cannot be held is only a warning.
  std::string only_tool;         // If not empty, no other may be called.
  bool must_call = false;
  bool calls_once = false;
};

// Nothing if the reply is free. That is so unless there is a schema, a strict tool or a call that has to be made.
std::optional<Term> reply_grammar(Grammar& grammar, const ReplySyntax& syntax, const ReplyShape& shape,
                                  const ReplyRules& rules, Watcher& watcher);

}  // namespace gloam
