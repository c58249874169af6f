#include "text/grammar/schema.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "text/grammar/numbers.h"
#include "text/grammar/regex.h"
#include "text/unicode.h"

namespace gloam {
namespace {

using enum Term;

constexpr Index kWidestIndent = 40;
// Any string has these formats.
constexpr std::array kPlainFormats = {"", "text", "password", "path", "binary"};

Index count_of(const ToolJson& schema, const char* keyword, Index absent) {
  const ToolJson& count = member(schema, keyword);
  if (count.is_null()) return absent;
  if (!count.is_number() || count < 0) fail<SchemaError>("has a {} that is not a count", keyword);
  return static_cast<Index>(std::min<double>(count.get<double>(), Grammar::kAny));
}

}  // namespace

// Space is bounded, or a model could write nothing else.
SchemaCompiler::SchemaCompiler(Grammar& grammar, const ToolJson& root)
    : grammar_(grammar),
      root_(root),
      reader_(root),
      space_(grammar.either(
          {kEmpty, grammar.literal(" "),
           grammar.sequence({grammar.literal("\n"), grammar.repeat(grammar.one_of(" \t"), 0, kWidestIndent)})})),
      comma_(grammar.sequence({grammar.literal(","), space_})) {
  if (root.dump().size() > kMostSchemaBytes) fail<SchemaError>("is longer than {} bytes", kMostSchemaBytes);
}

Term SchemaCompiler::as_object(const std::function<Term(const ToolJson&)>& spell) {
  std::vector<Term> terms;
  for (const ToolJson& choice : reader_.choices_of(reader_.flattened(root_))) {
    for (const char* keyword : {"anyOf", "oneOf", "enum", "const"}) {
      if (choice.contains(keyword)) reader_.cannot_hold(fmt::format("{} around all the arguments", keyword));
    }
    if (SchemaReader::types_of(choice).contains("object")) terms.push_back(spell(choice));
  }
  return grammar_.either(terms);
}

Term SchemaCompiler::value(const ToolJson& schema, Quoting quoting) {
  const ToolJson flat = reader_.flattened(schema);
  const auto [place, is_new] = known_.try_emplace({flat.dump(), quoting}, kNothing, nesting_);
  Known& known = place->second;
  if (!is_new) {
    if (known.nesting == nesting_) fail<SchemaError>("has a $ref that leads only back to itself");
    if (known.nesting >= 0 && !std::exchange(known.recurs, true)) known.term = grammar_.declare(1);
    return known.term;
  }
  if (++depth_ > kDeepestSchema) fail<SchemaError>("is more than {} levels deep", kDeepestSchema);
  std::vector<Term> terms;
  const bool has_choices = flat.contains("anyOf") || flat.contains("oneOf");
  for (const ToolJson& choice : reader_.choices_of(flat))
    terms.push_back(has_choices ? value(choice, quoting) : of_choice(choice, quoting));
  const Term whole = grammar_.either(terms);
  if (known.recurs && whole == kNothing) fail<SchemaError>("refers to a part that no document can match");
  if (known.recurs) grammar_.define(known.term, whole);
  --depth_;
  known = {whole};
  return whole;
}

Term SchemaCompiler::of_choice(const ToolJson& schema, Quoting quoting) {
  if (schema.contains("const")) return of_listed(schema, ToolJson::array({schema["const"]}), quoting);
  if (schema.contains("enum")) return of_listed(schema, schema["enum"], quoting);
  return of_types(schema, SchemaReader::types_of(schema), quoting);
}

Term SchemaCompiler::of_types(const ToolJson& schema, const std::set<std::string>& types, Quoting quoting) {
  std::vector<Term> terms;
  if (types.contains("null")) terms.push_back(grammar_.literal("null"));
  if (types.contains("boolean")) terms.insert(terms.end(), {grammar_.literal("true"), grammar_.literal("false")});
  if (types.contains("integer")) terms.push_back(number(schema, !types.contains("number")));
  if (types.contains("string")) terms.push_back(quoted(string_content(schema, quoting), quoting));
  ++nesting_;
  if (types.contains("array")) terms.push_back(array(schema));
  if (types.contains("object")) terms.push_back(json_object(schema));
  --nesting_;
  return grammar_.either(terms);
}

// Those of the values that the rest of the schema allows.
Term SchemaCompiler::of_listed(const ToolJson& schema, const ToolJson& values, Quoting quoting) {
  std::set<std::string> types = SchemaReader::types_of(schema);
  const bool has_arrays = types.erase("array") > 0;
  const bool has_objects = types.erase("object") > 0;
  const Term scalars = of_types(schema, types, Quoting::kJson);
  const bool has_other_keywords = schema.size() > 1 + schema.count("type");
  std::vector<Term> terms;
  for (const ToolJson& listed : values) {
    if (listed.is_structured() && has_other_keywords)
      reader_.cannot_hold("enum of arrays or objects, beside other keywords");
    const bool is_allowed = listed.is_structured() ? (listed.is_array() ? has_arrays : has_objects)
                                                   : grammar_.can_end(grammar_.after(scalars, listed.dump()));
    if (is_allowed) terms.push_back(exactly(listed, quoting));
  }
  return grammar_.either(terms);
}

Term SchemaCompiler::exactly(const ToolJson& value, Quoting quoting) {
  if (value.is_string()) return quoted(text(value.get_ref<const std::string&>(), quoting), quoting);
  if (!value.is_structured()) return grammar_.literal(value.dump());
  std::vector<Term> parts;
  for (const auto& [key, item] : value.items()) {
    if (!parts.empty()) parts.push_back(comma_);
    if (value.is_object()) parts.insert(parts.end(), {exactly(key, Quoting::kJson), grammar_.literal(":"), space_});
    parts.push_back(exactly(item, Quoting::kJson));
  }
  return bracketed(value.is_object() ? "{}" : "[]", grammar_.sequence(parts));
}

// As it is usually written, or with all but ASCII escaped.
Term SchemaCompiler::text(std::string_view characters, Quoting quoting) {
  if (quoting == Quoting::kBare) return grammar_.literal(characters);
  const auto written = [&](bool in_ascii) {
    const std::string dumped = ToolJson(characters).dump(-1, ' ', in_ascii);
    return grammar_.literal(dumped.substr(1, dumped.size() - 2));
  };
  return grammar_.either({written(false), written(true)});
}

Term SchemaCompiler::quoted(Term content, Quoting quoting) {
  const Term quote = grammar_.literal(quoting == Quoting::kJson ? "\"" : "");
  return grammar_.sequence({quote, content, quote});
}

Term SchemaCompiler::string_content(const ToolJson& schema, Quoting quoting) {
  const Term any = any_character(grammar_, quoting);
  Term content = grammar_.repeat(any, count_of(schema, "minLength", 0), count_of(schema, "maxLength", Grammar::kAny));
  for (const std::string_view keyword : {"pattern", "format"}) {
    const ToolJson& given = member(schema, std::string(keyword));
    if (!given.is_string()) continue;
    const std::string pattern =
        keyword == "format" ? pattern_of_format(given.get<std::string>()) : given.get<std::string>();
    // zod gives the pattern of each of its formats beside it.
    if (pattern.empty() && keyword == "format" && !schema.contains("pattern") &&
        std::ranges::count(kPlainFormats, given.get<std::string>()) == 0)
      reader_.cannot_hold(fmt::format("the format {:.60}", given.dump(-1, ' ', /*ensure_ascii=*/true)));
    if (pattern.empty()) continue;
    const std::optional<Term> matching = texts_with_pattern(grammar_, pattern, quoting);
    if (!matching) reader_.cannot_hold(fmt::format("the pattern {:?}", repair_utf8(pattern.substr(0, 100))));
    if (matching) content = content == grammar_.repeat(any) ? *matching : grammar_.both(content, *matching);
  }
  return content;
}

Term SchemaCompiler::number(const ToolJson& schema, bool is_whole) {
  std::vector<NumberBound> bounds;
  for (const auto& [closed, open, is_upper] :
       {std::tuple("minimum", "exclusiveMinimum", false), {"maximum", "exclusiveMaximum", true}}) {
    // In the fourth draft, the open one is a switch on the other.
    if (member(schema, closed).is_number()) bounds.push_back({schema[closed], is_upper, member(schema, open) == true});
    if (member(schema, open).is_number()) bounds.push_back({schema[open], is_upper, true});
  }
  Index divisor = is_whole ? 1 : 0;
  if (const ToolJson& step = member(schema, "multipleOf"); step.is_number()) {
    const bool is_held = step >= 1 && step <= kLargestDivisor && step == std::trunc(step.get<double>());
    is_held ? void(divisor = step.get<Index>()) : reader_.cannot_hold(fmt::format("multipleOf {}", step.dump()));
  }
  return json_number(grammar_, bounds, divisor);
}

Term SchemaCompiler::bracketed(std::string_view brackets, Term content) {
  return grammar_.sequence(
      {grammar_.literal(brackets.substr(0, 1)), space_, content, space_, grammar_.literal(brackets.substr(1))});
}

Term SchemaCompiler::array(const ToolJson& schema) {
  const Index least = count_of(schema, "minItems", 0);
  const Index most = count_of(schema, "maxItems", Grammar::kAny);
  if (member(schema, "uniqueItems") == true && most > 1) reader_.cannot_hold("uniqueItems");
  const bool is_old_tuple = member(schema, "items").is_array();
  const ToolJson& leading = member(schema, is_old_tuple ? "items" : "prefixItems");
  const Term other = value(member(schema, is_old_tuple ? "additionalItems" : "items"), Quoting::kJson);
  std::vector<Term> firsts;
  for (const ToolJson& item : leading) firsts.push_back(value(item, Quoting::kJson));
  if (firsts.empty()) firsts.push_back(other);
  firsts.resize(std::min(std::ssize(firsts), most));

  const Index count = std::ssize(firsts);
  Term rest = grammar_.repeat(grammar_.sequence({comma_, other}), std::max<Index>(least - count, 0),
                              most == Grammar::kAny ? most : most - count);
  for (Index index = count - 1; index >= 0; --index) {
    rest = grammar_.sequence({index > 0 ? comma_ : kEmpty, firsts[index], rest});
    if (index >= least) rest = grammar_.optional(rest);
  }
  return bracketed("[]", rest);
}

Term SchemaCompiler::json_object(const ToolJson& schema) {
  const auto spell = [&](Term key, Term its_value) {
    return grammar_.sequence({quoted(key, Quoting::kJson), grammar_.literal(":"), space_, its_value});
  };
  return bracketed("{}", members(schema, {spell, comma_, Quoting::kJson, kNothing}));
}

Term SchemaCompiler::members(const ToolJson& schema, const MemberForm& form) {
  ToolJson listed = member(schema, "properties").is_object() ? schema["properties"] : ToolJson::object();
  const Term further = further_member(schema, listed, form);
  std::set<std::string> required;
  for (const ToolJson& name : member(schema, "required")) {
    if (!name.is_string()) continue;
    required.insert(name.get<std::string>());
    if (!listed.contains(name.get<std::string>()))
      listed[name.get<std::string>()] = member(schema, "additionalProperties");
  }
  if (!listed.empty() && schema.contains("patternProperties"))
    reader_.cannot_hold("patternProperties beside properties");
  if (schema.contains("propertyNames")) {
    const Term names = value(schema["propertyNames"], Quoting::kJson);
    for (const auto& [name, its_schema] : listed.items()) {
      if (!grammar_.can_end(grammar_.after(names, ToolJson(name).dump()))) its_schema = false;
    }
  }
  // Two keys could be the same, so only a first can be counted on.
  const Index least = count_of(schema, "minProperties", 0) - std::ssize(required);
  const Index room = count_of(schema, "maxProperties", Grammar::kAny) - std::ssize(listed);
  if (least > (required.empty() ? 1 : 0)) reader_.cannot_hold("minProperties");
  if (room < 0) reader_.cannot_hold("maxProperties");
  const Index most = schema.contains("maxProperties") ? std::max<Index>(room, 0) : Grammar::kAny;

  // What may come once a member has been written, and while none has.
  const Term next_further = grammar_.sequence({form.between, further});
  Term later = grammar_.repeat(next_further, 0, most);
  Term first = grammar_.sequence({further, grammar_.repeat(next_further, 0, most == Grammar::kAny ? most : most - 1)});
  if (least <= 0 || !required.empty()) first = grammar_.optional(first);
  for (auto property = listed.rbegin(); property != listed.rend(); ++property) {
    const Term written = form.spell(text(property.key(), form.quoting), member_value(property.value(), form));
    const Term from_here = grammar_.sequence({written, later});
    const bool is_optional = !required.contains(property.key());
    first = grammar_.either({from_here, is_optional ? first : kNothing});
    later = grammar_.either({grammar_.sequence({form.between, from_here}), is_optional ? later : kNothing});
  }
  return first;
}

// One that the schema does not list.
Term SchemaCompiler::further_member(const ToolJson& schema, const ToolJson& listed, const MemberForm& form) {
  const ToolJson& patterns = member(schema, "patternProperties");
  const ToolJson* values = &member(schema, "additionalProperties");
  if (patterns.empty() && (*values == false || (values->is_null() && schema.contains("properties")))) return kNothing;
  ToolJson names = reader_.flattened(member(schema, "propertyNames"));
  if (patterns.size() > 1 || (patterns.size() == 1 && (!patterns.is_object() || names.contains("pattern")))) {
    reader_.cannot_hold("more than one pattern for properties");
  } else if (patterns.size() == 1) {
    names["pattern"] = patterns.begin().key();
    values = &patterns.front();
  }
  Term key = string_content(names, form.quoting);
  if (names.contains("enum") || names.contains("const")) {
    std::vector<Term> keys;
    for (const ToolJson& name : names.contains("enum") ? names["enum"] : names["const"]) {
      if (name.is_string()) keys.push_back(text(name.get<std::string>(), form.quoting));
    }
    key = grammar_.both(key, grammar_.either(keys));
  }
  if (names.contains("anyOf") || names.contains("oneOf")) reader_.cannot_hold("choices in propertyNames");
  std::vector<Term> taken;  // In every spelling.
  for (const auto& [name, unused] : listed.items()) {
    std::vector<Term> characters;
    for (std::string_view rest = name; !rest.empty();) {
      const auto character = static_cast<char32_t>(take_character(rest));
      characters.push_back(character_in(grammar_, {{character, character}}, form.quoting));
    }
    taken.push_back(grammar_.sequence(characters));
  }
  key = grammar_.without(key, grammar_.either(taken));
  if (form.quoting == Quoting::kBare)
    key = grammar_.both(
        key, grammar_.repeat(character_in(grammar_, {{'-', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0x4E00, 0x9FFF}},
                                          form.quoting),
                             1));
  return form.spell(key, member_value(*values, form));
}

// A bare string that reads as one of the schema's other types would be taken for that, so none is written.
Term SchemaCompiler::member_value(const ToolJson& schema, const MemberForm& form) {
  if (form.quoting == Quoting::kJson) return value(schema, form.quoting);
  const auto only = [&](ToolJson types, Quoting quoting) {
    return value({{"allOf", ToolJson::array({schema, ToolJson{{"type", std::move(types)}}})}}, quoting);
  };
  const Term others = only(ToolJson::array({"null", "boolean", "number", "array", "object"}), Quoting::kJson);
  const std::set<std::string> types = argument_types(schema, root_);
  std::string lookalikes = "[]";
  for (const auto& [type, pattern] : {std::pair("null", "null"),
                                      {"boolean", "true|false"},
                                      {"number", R"(-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?)"},
                                      {"array", R"(\[[^]*\])"},
                                      {"object", R"(\{[^]*\})"}}) {
    if (!types.contains("string") || types.contains(type)) lookalikes += fmt::format("|{}", pattern);
  }
  const Term mistaken = texts_with_pattern(grammar_, fmt::format(R"(^\uFEFF?\s*({})\s*$)", lookalikes), Quoting::kBare)
                            .value_or(kNothing);
  return grammar_.either(
      {others, grammar_.both(grammar_.without(only("string", Quoting::kBare), mistaken), form.bare_text)});
}

}  // namespace gloam
