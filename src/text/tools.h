// The JSON of tools and of their calls. Keys keep their order, since a model reads them in it.
#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>

namespace gloam {

using ToolJson = nlohmann::ordered_json;

inline constexpr int kMaxOrderedKeys = 1000;  // In one object. Keeping them in order takes quadratic time.

// Why a text is not JSON of a modest shape, as the rest of a sentence. Empty if it is.
std::string fault_in_tool_json(std::string_view text);

// Throws, naming `what`, unless the text is JSON of a modest depth.
ToolJson parse_tool_json(std::string_view text, std::string_view what);

// Empty text is no tools. Throws unless each has a name.
ToolJson parse_tools(std::string_view text);

// Null if there is none, or if `object` is not one.
const ToolJson& member(const ToolJson& object, const std::string& key);

// What a $ref points to within its own schema. Null if nothing.
const ToolJson* referenced(const ToolJson& root, const ToolJson& reference);

// The JSON types that a part of a schema names, with "number" for integers. None if it does not say.
std::set<std::string> argument_types(const ToolJson& schema, const ToolJson& root);

// A tool without OpenAI's wrapper, if it has one.
const ToolJson& function_of(const ToolJson& tool);
const ToolJson& function_of(const ToolJson&& tool) = delete;

// As Python writes it, which is what the models were trained on.
std::string spaced_json(const ToolJson& value);

// GLM writes a string bare and anything else as JSON, so only the tool's schema can tell 7 from "7".
ToolJson typed_argument(const ToolJson& tools, const std::string& tool, const std::string& key,
                        const std::string& text);

}  // namespace gloam
