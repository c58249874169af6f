#include "text/chat/reply_grammar.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "text/chat/call_reader.h"
#include "text/grammar/schema.h"

namespace gloam {
namespace {

using enum Term;

bool is_strict(const ToolJson& tool) { return member(function_of(tool), "strict") == true; }

class ReplyCompiler {
 public:
  ReplyCompiler(Grammar& grammar, const ReplySyntax& syntax, Watcher& watcher)
      : grammar_(grammar),
        syntax_(syntax),
        watcher_(watcher),
        gap_(grammar.repeat(grammar.one_of(" \n"), 0, 2)),
        text_(grammar.repeat(grammar.bytes(0, kFirstTagByte - 1))) {}

  Term reasoning(ReplyShape::Reasoning state) {
    if (state == ReplyShape::Reasoning::kNone) return gap_;
    const Term rest = grammar_.sequence({text_without(syntax_.end_think), grammar_.literal(syntax_.end_think), gap_});
    if (state == ReplyShape::Reasoning::kHasBegun) return rest;
    return grammar_.sequence({gap_, grammar_.optional(grammar_.sequence({grammar_.literal(syntax_.think), rest}))});
  }

  Term document(const ReplyRules& rules) {
    const ToolJson schema = parse_tool_json(rules.schema, "the schema");
    return held("the schema", schema, rules.schema_is_strict, /*is_of_tool=*/false, &SchemaCompiler::document);
  }

  Term calls(const ToolJson& tools, const ReplyRules& rules) {
    const CallSyntax& form = syntax_.calls;
    std::vector<Term> named;
    for (const ToolJson& tool : tools) {
      const std::string name = function_of(tool)["name"];
      if (!rules.only_tool.empty() && name != rules.only_tool) continue;
      named.push_back(grammar_.sequence({grammar_.literal(name + form.after_name), arguments(name, tool)}));
    }
    const Term one = grammar_.sequence({grammar_.literal(form.opening + form.before_name), grammar_.either(named),
                                        grammar_.literal(form.before_closing + form.closing)});
    if (rules.calls_once || (form.closing.empty() && form.between_calls.empty())) return one;
    const Term between = form.closing.empty() ? grammar_.literal(form.between_calls) : gap_;
    return grammar_.sequence({one, grammar_.repeat(grammar_.sequence({between, one}))});
  }

  // Content that cannot be taken for a call or for reasoning, and then perhaps calls.
  Term free_then(Term calls, const ToolJson& tools) {
    const CallSyntax& form = syntax_.calls;
    std::vector<Term> starts = {syntax_.think.empty() ? kNothing : grammar_.literal(syntax_.think)};
    for (const ToolJson& tool : tools) {
      const Term named = grammar_.literal(form.before_name + function_of(tool)["name"].get<std::string>());
      if (form.opening.empty()) starts.push_back(grammar_.sequence({named, grammar_.one_of(" \n\"")}));
    }
    const std::string& lead = form.opening.empty() ? form.between_calls : form.opening;
    const Term mistaken =
        grammar_.sequence({grammar_.repeat(grammar_.one_of(" \t\r\n")), grammar_.either(starts), grammar_.anything()});
    const Term content = grammar_.without(text_without(lead), mistaken);
    if (!form.opening.empty()) return grammar_.sequence({content, grammar_.optional(calls)});
    const Term then_calls = lead.empty() ? kNothing : grammar_.sequence({grammar_.literal(lead), calls});
    return grammar_.either({calls, grammar_.sequence({content, grammar_.optional(then_calls)})});
  }

 private:
  Term text_without(std::string_view mark) {
    if (mark.size() <= 1) return text_;
    return grammar_.without(text_,
                            grammar_.sequence({grammar_.anything(), grammar_.literal(mark), grammar_.anything()}));
  }

  Term arguments(const std::string& name, const ToolJson& tool) {
    const auto compile = [&](SchemaCompiler& compiler) {
      const std::optional<CallSyntax::Pairs>& pairs = syntax_.calls.pairs;
      if (!pairs) return compiler.object();
      const auto spell = [&](Term key, Term value) {
        return grammar_.sequence({grammar_.literal(pairs->before_key), key, grammar_.literal(pairs->after_key), value,
                                  grammar_.literal(pairs->after_value)});
      };
      return compiler.members_as({spell, kEmpty, Quoting::kBare, text_without(without_space(pairs->after_value))});
    };
    const std::string what = fmt::format("the schema of the tool {:?}", name);
    const ToolJson& given = member(function_of(tool), "parameters");
    const ToolJson schema = given.is_null() ? ToolJson{{"properties", ToolJson::object()}} : given;
    try {
      return held(what, schema, is_strict(tool), /*is_of_tool=*/true, compile);
    } catch (const UnheldSchema& error) {
      if (is_strict(tool)) throw;
      watcher_.warn(error.what());
      return held(what, ToolJson::object(), false, true, compile);
    }
  }

  Term held(const std::string& what, const ToolJson& schema, bool strictly, bool is_of_tool,
            const std::function<Term(SchemaCompiler&)>& compile) try {
    SchemaCompiler compiler(grammar_, schema);
    const Term term = compile(compiler);
    if (term == kNothing) fail<SchemaError>("allows no document");
    if (compiler.unheld().empty()) return term;
    const std::string problem =
        fmt::format("has what gloam cannot hold an answer to: {}", fmt::join(compiler.unheld(), "; "));
    if (strictly) throw SchemaError(problem);
    watcher_.warn(what + " " + problem);
    return term;
  } catch (const SchemaError& error) {
    throw UnheldSchema(what + " " + error.what(), is_of_tool);
  }

  Grammar& grammar_;
  const ReplySyntax& syntax_;
  Watcher& watcher_;
  Term gap_;
  Term text_;  // Any, without tags.
};

}  // namespace

std::optional<Term> reply_grammar(Grammar& grammar, const ReplySyntax& syntax, const ReplyShape& shape,
                                  const ReplyRules& rules, Watcher& watcher) {
  const ToolJson tools = parse_tools(shape.may_call ? shape.tools : "");
  if (rules.schema.empty() && !rules.must_call && std::ranges::none_of(tools, is_strict)) return std::nullopt;
  ReplyCompiler compiler(grammar, syntax, watcher);
  Term answer = tools.empty() ? kNothing : compiler.calls(tools, rules);
  if (!rules.must_call)
    answer =
        rules.schema.empty() ? compiler.free_then(answer, tools) : grammar.either({answer, compiler.document(rules)});
  return grammar.sequence({compiler.reasoning(shape.reasoning), answer});
}

}  // namespace gloam
