#include "text/grammar/schema_parts.h"

#include <algorithm>
#include <array>

namespace gloam {
namespace {

constexpr int kMostReferences = 32;  // In a row.
constexpr std::size_t kMostCopiedBytes = 30'000'000;

constexpr std::array kTypes = {"null", "boolean", "integer", "number", "string", "array", "object"};
constexpr std::array kLeasts = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"};
constexpr std::array kMosts = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"};
constexpr std::array kOtherHeld = {"type",
                                   "const",
                                   "enum",
                                   "anyOf",
                                   "oneOf",
                                   "pattern",
                                   "format",
                                   "multipleOf",
                                   "items",
                                   "prefixItems",
                                   "additionalItems",
                                   "uniqueItems",
                                   "properties",
                                   "required",
                                   "additionalProperties",
                                   "patternProperties",
                                   "propertyNames"};
// Any keyword that is in none of these lists is an annotation, which constrains nothing.
constexpr std::array kNeverHeld = {"not",
                                   "if",
                                   "contains",
                                   "dependencies",
                                   "dependentRequired",
                                   "dependentSchemas",
                                   "unevaluatedItems",
                                   "unevaluatedProperties",
                                   "$dynamicRef",
                                   "$recursiveRef"};

template <class Names>
bool is_among(const std::string& name, const Names& names) {
  return std::ranges::count(names, name) > 0;
}

// The values that a schema lists. Null if it lists none.
ToolJson listed_values(const ToolJson& schema) {
  return schema.contains("const") ? ToolJson::array({schema["const"]}) : member(schema, "enum");
}

// pydantic leaves a discriminator that has a default out of `required`, but without it two choices could match.
void require_constants(ToolJson& choice) {
  ToolJson required = member(choice, "required").is_array() ? choice["required"] : ToolJson::array();
  for (const auto& [name, schema] : member(choice, "properties").items()) {
    if (schema.contains("const")) required.push_back(name);
  }
  choice["required"] = std::move(required);
}

}  // namespace

void SchemaReader::spend(const ToolJson& copied) {
  copied_bytes_ += 100 + copied.dump().size();
  if (copied_bytes_ > kMostCopiedBytes) fail<SchemaError>("is too large once its references are followed");
}

ToolJson SchemaReader::flattened(const ToolJson& schema, int depth) {
  if (schema.is_boolean() || schema.is_null())
    return schema == false ? ToolJson{{"type", ToolJson::array()}} : ToolJson::object();
  if (!schema.is_object()) fail<SchemaError>("has a {} where a schema should be", schema.type_name());
  if (member(schema, "not") == ToolJson::object()) return flattened(false);
  if (depth > kMostReferences) fail<SchemaError>("has a $ref that leads only back to itself");
  ToolJson whole = ToolJson::object();
  for (const auto& [key, value] : schema.items()) {
    if (is_among(key, kNeverHeld)) cannot_hold(key);
    if (is_among(key, kLeasts) || is_among(key, kMosts) || is_among(key, kOtherHeld)) whole[key] = value;
  }
  spend(whole);
  if (const ToolJson& reference = member(schema, "$ref"); !reference.is_null()) {
    const ToolJson* target = referenced(root_, reference);
    if (target == nullptr) fail<SchemaError>("has the $ref {:.100}, which is not within it", reference.dump());
    whole = merged(flattened(*target, depth + 1), whole);
  }
  for (const ToolJson& part : member(schema, "allOf")) whole = merged(std::move(whole), flattened(part, depth + 1));
  return whole;
}

ToolJson SchemaReader::merged(ToolJson whole, const ToolJson& more) {
  spend(more);
  if (whole.contains("properties") || more.contains("properties")) merge_properties(whole, more);
  for (const auto& [key, value] : more.items()) {
    if (key == "properties" || whole.emplace(key, ToolJson(value)).second || whole[key] == value) continue;
    ToolJson& ours = whole[key];
    if (key == "type") {
      std::vector<std::string> shared;
      std::ranges::set_intersection(types_of(whole), types_of(more), std::back_inserter(shared));
      ours = shared;
    } else if (key == "required" && ours.is_array()) {
      for (const ToolJson& name : value) ours.push_back(name);
    } else if (is_among(key, kLeasts) || is_among(key, kMosts)) {
      if ((value > ours) == is_among(key, kLeasts)) ours = value;
    } else if (key == "items" || key == "additionalProperties") {
      ours = ToolJson{{"allOf", ToolJson::array({ours, value})}};
    } else {
      cannot_hold(fmt::format("a second {}", key));
    }
  }
  return whole;
}

// A property that only one side lists is among the other's additional ones.
void SchemaReader::merge_properties(ToolJson& whole, const ToolJson& more) {
  const auto schema_for = [](const ToolJson& side, const std::string& name) -> const ToolJson& {
    return member(side, "properties").contains(name) ? side["properties"][name] : member(side, "additionalProperties");
  };
  ToolJson properties = ToolJson::object();
  for (const ToolJson* side : {&std::as_const(whole), &more}) {
    for (const auto& [name, unused] : member(*side, "properties").items()) {
      const ToolJson& ours = schema_for(whole, name);
      const ToolJson& theirs = schema_for(more, name);
      properties[name] = ours.is_null()     ? theirs
                         : theirs.is_null() ? ours
                                            : ToolJson{{"allOf", ToolJson::array({ours, theirs})}};
    }
  }
  whole["properties"] = std::move(properties);
}

std::vector<ToolJson> SchemaReader::choices_of(ToolJson schema) {
  const char* keyword = schema.contains("anyOf") ? "anyOf" : "oneOf";
  if (!schema.contains(keyword)) return {schema};
  const ToolJson listed = schema[keyword];
  schema.erase(keyword);
  const bool is_exclusive = keyword == std::string_view("oneOf");
  std::vector<ToolJson> choices;
  for (const ToolJson& choice : listed) {
    ToolJson whole = merged(flattened(choice), schema);
    const auto is_apart = [&](const ToolJson& earlier) { return exclude_each_other(earlier, whole, 0); };
    if (is_exclusive) require_constants(whole);
    if (is_exclusive && !std::ranges::all_of(choices, is_apart)) cannot_hold("oneOf, where its choices overlap");
    choices.push_back(std::move(whole));
  }
  return choices;
}

// By their types, their listed values, or a required property that does so, as a discriminator does.
bool SchemaReader::exclude_each_other(const ToolJson& a, const ToolJson& b, int depth) {
  std::vector<std::string> shared;
  std::ranges::set_intersection(types_of(a), types_of(b), std::back_inserter(shared));
  const ToolJson ours = listed_values(a);
  const ToolJson theirs = listed_values(b);
  spend(ours);
  if (shared.empty()) return true;
  if (ours.is_array() && theirs.is_array())
    return std::find_first_of(ours.begin(), ours.end(), theirs.begin(), theirs.end()) == ours.end();
  if (depth > 0 || shared != std::vector<std::string>{"object"}) return false;
  for (const auto& [name, schema] : member(a, "properties").items()) {
    const auto requires_it = [&](const ToolJson& side) {
      return std::ranges::count(member(side, "required"), ToolJson(name)) > 0;
    };
    if (!requires_it(a) && !requires_it(b)) continue;
    if (exclude_each_other(flattened(schema), flattened(member(member(b, "properties"), name)), depth + 1)) return true;
  }
  return false;
}

std::set<std::string> SchemaReader::types_of(const ToolJson& schema) {
  if (!schema.contains("type")) return {kTypes.begin(), kTypes.end()};
  std::set<std::string> types;
  for (const ToolJson& type : schema["type"]) {
    if (!type.is_string() || !is_among(type.get<std::string>(), kTypes))
      fail<SchemaError>("has the unknown type {:.60}", type.dump());
    types.insert(type.get<std::string>());
  }
  if (types.contains("number")) types.insert("integer");
  return types;
}

}  // namespace gloam
