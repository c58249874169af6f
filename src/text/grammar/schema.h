// The documents that a JSON Schema allows, as a term.
#pragma once

#include "text/grammar/characters.h"
#include "text/grammar/schema_parts.h"

namespace gloam {

inline constexpr std::size_t kMostSchemaBytes = 200'000;
inline constexpr int kDeepestSchema = 64;

// How an object's members are written. In JSON they are "KEY": VALUE, with commas between them.
struct MemberForm {
  std::function<Term(Term key, Term value)> spell;
  Term between;
  Quoting quoting;  // Of keys, and of values that are strings.
  Term bare_text;   // What a bare string has to be besides, so that its end can be found.
};

// Properties come in the schema's order. Others than those that it lists come only if it allows them in so many words.
class SchemaCompiler {
 public:
  // Both must outlive it. Everything throws SchemaError, whose text goes on from the schema's name.
  SchemaCompiler(Grammar& grammar, const ToolJson& root);

  Term document() { return value(root_, Quoting::kJson); }
  // The same, if it is an object.
  Term object() {
    return as_object([this](const ToolJson& schema) { return json_object(schema); });
  }
  Term members_as(const MemberForm& form) {
    return as_object([&](const ToolJson& schema) { return members(schema, form); });
  }

  // Keywords that the terms so far do not enforce.
  const std::set<std::string>& unheld() const { return reader_.unheld(); }

  Term space() const { return space_; }

 private:
  struct Known {
    Term term;
    int nesting = -1;  // While it is being compiled: within how many arrays and objects.
    bool recurs = false;
  };

  Term as_object(const std::function<Term(const ToolJson&)>& spell);
  Term value(const ToolJson& schema, Quoting quoting);
  Term of_choice(const ToolJson& schema, Quoting quoting);
  Term of_types(const ToolJson& schema, const std::set<std::string>& types, Quoting quoting);
  Term of_listed(const ToolJson& schema, const ToolJson& values, Quoting quoting);
  Term exactly(const ToolJson& value, Quoting quoting);
  Term text(std::string_view characters, Quoting quoting);
  Term quoted(Term content, Quoting quoting);
  Term string_content(const ToolJson& schema, Quoting quoting);
  Term number(const ToolJson& schema, bool is_whole);
  Term array(const ToolJson& schema);
  Term json_object(const ToolJson& schema);
  Term members(const ToolJson& schema, const MemberForm& form);
  Term further_member(const ToolJson& schema, const ToolJson& listed, const MemberForm& form);
  Term member_value(const ToolJson& schema, const MemberForm& form);
  Term bracketed(std::string_view brackets, Term content);

  Grammar& grammar_;
  const ToolJson& root_;
  SchemaReader reader_;
  Term space_;
  Term comma_;
  std::map<std::pair<std::string, Quoting>, Known> known_;  // By the schema's text.
  int nesting_ = 0;
  int depth_ = 0;
};

}  // namespace gloam
