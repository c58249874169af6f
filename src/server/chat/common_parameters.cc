#include "server/chat/common_parameters.h"

#include <algorithm>

namespace gloam::server {
namespace {

constexpr std::size_t kMostStops = 16;
constexpr std::size_t kMostStopBytes = 1000;

void read_switch(const Json& thinks, ChatSettings& settings) {
  if (!thinks) return;
  if (!thinks.is_boolean()) return void(settings.effort = effort_in(thinks));
  settings.effort = thinks.boolean() ? settings.effort.value_or(Effort::kMax) : Effort::kNone;
}

}  // namespace

void read_sampling(Parameters& given, CompletionOptions& options) {
  for (const Json& stop : given["stop_sequences"].items()) options.stops.push_back(stop.string());
  const auto is_long = [](const std::string& stop) { return stop.size() > kMostStopBytes; };
  if (options.stops.size() > kMostStops || std::ranges::any_of(options.stops, is_long))
    given["stop"]
        .otherwise(given["stop_sequences"])
        .reject(fmt::format("may have at most {} strings of {} bytes", kMostStops, kMostStopBytes));
  given.only("typical_p", "1");
  for (const char* name : {"top_a", "mirostat", "dry_multiplier", "xtc_probability", "min_tokens"})
    given.only(name, "0");
  given.only("add_generation_prompt", "true");
  given.refuse({"ignore_eos"}, "an empty stop_token_ids does that");
  given.refuse({"bad_words", "allowed_token_ids", "continue_final_message"}, "");
  given.ignore({"mirostat_tau", "mirostat_eta", "dry_base", "dry_allowed_length", "dry_penalty_last_n",
                "dry_sequence_breakers", "xtc_threshold", "cache_prompt", "id_slot", "keep_alive", "timings_per_token",
                "usage", "promptCacheKey", "chat_id"});
  given.refuse({"grammar", "json_schema", "guided_json", "guided_regex", "guided_choice", "guided_grammar",
                "structured_outputs"},
               "give a chat a JSON Schema as its response format");
}

void read_reasoning(Parameters& given, ChatSettings& settings) {
  const Json variables = given["chat_template_kwargs"];
  for (const Json& effort :
       {given["reasoning_effort"], given["reasoning"]["effort"], given["output_config"]["effort"]}) {
    if (effort) settings.effort = effort_in(effort);
  }
  for (const Json& thinks :
       {given["think"], given["enable_thinking"], given["reasoning"]["enabled"], variables["enable_thinking"]})
    read_switch(thinks, settings);
  const Json thinking = given["thinking"];
  if (thinking.is_boolean()) return read_switch(thinking, settings);
  if (thinking["type"].string_or("") == "disabled") settings.effort = Effort::kNone;
  if (const Json clears = variables["clear_thinking"].otherwise(thinking["clear_thinking"]))
    settings.keeps_reasoning = !clears.boolean();
}

void read_format(const Json& type, const ToolJson& details, ChatOptions& options) {
  const std::string kind = choice_of(type, {"text", "json_object", "json_schema"});
  if (kind == "text") return;
  const ToolJson& schema = member(details, "schema");
  options.schema = schema.is_null() ? R"({"type": "object"})" : schema.dump();
  options.schema_is_strict = member(details, "strict") == true;
}

ToolJson function_tool(const std::string& name, const ToolJson& function, const ToolJson& parameters) {
  ToolJson shown = {{"name", name}};
  if (member(function, "description").is_string()) shown["description"] = function["description"];
  if (!parameters.is_null()) shown["parameters"] = parameters;
  if (member(function, "strict") == true) shown["strict"] = true;
  return {{"type", "function"}, {"function", std::move(shown)}};
}

std::string text_of(const Json& content, std::string_view joint, bool is_from_tool, Watcher& watcher) {
  if (!content.is_array()) return content.string_or("");
  std::string text;
  for (const Json& part : content.items()) {
    const std::string type = part["type"].string();
    text += text.empty() ? "" : joint;
    if (type.ends_with("text") || type == "refusal") {
      text += part[type == "refusal" ? "refusal" : "text"].string();
      continue;
    }
    if (!is_from_tool) part["type"].reject(fmt::format("is {:?}, but this model takes only text", type.substr(0, 60)));
    watcher.warn("a tool's result has a part that is not text, which the model cannot see");
    text += fmt::format("[A part of type {:.60} is left out, because you can read only text.]", type);
  }
  return text;
}

Message& History::answer() {
  if (entries_.empty() || entries_.back().message.role != "assistant") add({"assistant"});
  return entries_.back().message;
}

void History::add_call(const std::string& id, ToolCall call) {
  places_[id] = calls_++;
  answer().tool_calls.push_back(std::move(call));
}

void History::add_result(const std::string& id, std::string text) {
  const auto found = places_.find(id);
  entries_.push_back({{"tool", std::move(text)}, found != places_.end() ? found->second : calls_});
}

ChatRequest History::assemble(const Served& served, ChatOptions options, const Json& source) const {
  if (entries_.empty()) source.reject("should hold at least one message");
  std::vector<Entry> ordered = entries_;
  const auto is_result = [](const Entry& entry) { return entry.message.role == "tool"; };
  for (auto end = ordered.begin(); end != ordered.end();) {
    const auto first = std::find_if(end, ordered.end(), is_result);
    end = std::find_if_not(first, ordered.end(), is_result);
    std::ranges::stable_sort(first, end, {}, &Entry::place);
  }
  std::vector<Message> messages;
  messages.reserve(ordered.size());
  for (Entry& entry : ordered) messages.push_back(std::move(entry.message));
  if (options.tool_choice.mode == ToolChoice::Mode::kAuto && parse_tools(options.settings.tools).empty())
    options.tool_choice.mode = ToolChoice::Mode::kNone;
  return assemble_chat(served.model, messages, options, served.context, served.channel);
}

}  // namespace gloam::server
