#include "text/tools.h"

#include <set>

#include "base/error.h"
#include "base/json_shape.h"

namespace gloam {
namespace {

constexpr int kMaxValues = 250'000;  // Each takes about a hundred bytes once it is parsed.
constexpr int kMaxSchemaSteps = 1000;

std::string type_of(const ToolJson& value) { return value.type_name(); }

// The JSON types that a schema allows. None if it does not say.
void collect_types(const ToolJson& schema, const ToolJson& root, int& steps_left, std::set<std::string>& types) {
  if (--steps_left < 0) return;
  for (const ToolJson& type : member(schema, "type")) {
    if (type.is_string()) types.insert(type == "integer" ? "number" : type.get<std::string>());
  }
  for (const ToolJson& choice : member(schema, "enum")) types.insert(type_of(choice));
  if (schema.contains("const")) types.insert(type_of(schema["const"]));
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    for (const ToolJson& part : member(schema, key)) collect_types(part, root, steps_left, types);
  }
  if (const ToolJson* target = referenced(root, member(schema, "$ref")))
    collect_types(*target, root, steps_left, types);
}

// Those of one property, wherever the schema of its object lists it.
void collect_types(const ToolJson& object, const std::string& key, const ToolJson& root, int& steps_left,
                   std::set<std::string>& types) {
  if (--steps_left < 0) return;
  if (member(object, "properties").contains(key)) {
    collect_types(object["properties"][key], root, steps_left, types);
  } else {
    collect_types(member(object, "additionalProperties"), root, steps_left, types);
    for (const ToolJson& schema : member(object, "patternProperties")) collect_types(schema, root, steps_left, types);
  }
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    for (const ToolJson& part : member(object, keyword)) collect_types(part, key, root, steps_left, types);
  }
  if (const ToolJson* target = referenced(root, member(object, "$ref")))
    collect_types(*target, key, root, steps_left, types);
}

}  // namespace

const ToolJson& member(const ToolJson& object, const std::string& key) {
  static const ToolJson kAbsent;
  return object.is_object() && object.contains(key) ? object[key] : kAbsent;
}

const ToolJson* referenced(const ToolJson& root, const ToolJson& reference) try {
  if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) return nullptr;
  return &root.at(ToolJson::json_pointer(reference.get<std::string>().substr(1)));
} catch (const ToolJson::exception&) {
  return nullptr;
}

std::set<std::string> argument_types(const ToolJson& schema, const ToolJson& root) {
  std::set<std::string> types;
  int steps_left = kMaxSchemaSteps;
  collect_types(schema, root, steps_left, types);
  return types;
}

std::string fault_in_tool_json(std::string_view text) { return fault_in_json(text, kMaxOrderedKeys, kMaxValues); }

ToolJson parse_tool_json(std::string_view text, std::string_view what) {
  if (const std::string fault = fault_in_tool_json(text); !fault.empty()) fail("{} {}", what, fault);
  return ToolJson::parse(text);
}

ToolJson parse_tools(std::string_view text) {
  ToolJson tools = text.empty() ? ToolJson::array() : parse_tool_json(text, "the tools");
  const auto has_name = [](const ToolJson& tool) { return member(function_of(tool), "name").is_string(); };
  if (!tools.is_array() || !std::ranges::all_of(tools, has_name))
    fail("the tools should be a list of functions, each with a name");
  return tools;
}

const ToolJson& function_of(const ToolJson& tool) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the overload for temporaries is deleted.
  return tool.contains("function") ? tool["function"] : tool;
}

std::string spaced_json(const ToolJson& value) {
  if (!value.is_structured()) return value.dump();
  std::string members;
  for (const auto& [key, item] : value.items()) {
    members += fmt::format("{}{}{}", members.empty() ? "" : ", ", value.is_object() ? ToolJson(key).dump() + ": " : "",
                           spaced_json(item));
  }
  return value.is_object() ? "{" + members + "}" : "[" + members + "]";
}

ToolJson typed_argument(const ToolJson& tools, const std::string& tool, const std::string& key,
                        const std::string& text) {
  std::set<std::string> types;
  for (const ToolJson& entry : tools) {
    if (member(function_of(entry), "name") != tool) continue;
    const ToolJson& parameters = member(function_of(entry), "parameters");
    int steps_left = kMaxSchemaSteps;
    collect_types(parameters, key, parameters, steps_left, types);
  }
  // Qwen3-Coder's template writes these as Python does.
  if (!types.empty() && !types.contains("string") && (text == "True" || text == "False" || text == "None"))
    return text == "None" ? ToolJson() : ToolJson(text == "True");
  if (!fault_in_tool_json(text).empty()) return text;
  ToolJson value = ToolJson::parse(text);
  const bool fits = !value.is_string() && (!types.contains("string") || types.contains(type_of(value)));
  return fits ? value : ToolJson(text);
}

}  // namespace gloam
