#include "server/realtime/session_settings.h"

#include "server/chat/common_parameters.h"

namespace gloam::server {
namespace {

constexpr std::size_t kMostSettingsBytes = 1'000'000;

// A null turns two settings off, and leaves any other as it is. An object of another type replaces the old one whole.
void merge(ToolJson& settings, const ToolJson& changes, bool is_top) {
  const bool changes_type = !is_top && changes.contains("type") && member(settings, "type") != changes["type"];
  if (!settings.is_object() || !changes.is_object() || changes_type) return void(settings = changes);
  for (const auto& [key, value] : changes.items()) {
    if (!value.is_null() || key == "turn_detection" || key == "transcription")
      merge(settings[key], value, /*is_top=*/false);
  }
}

WireFormat format_of(const Json& format) {
  const std::string type =
      format["type"] ? choice_of(format["type"], {"audio/pcm", "audio/pcmu", "audio/pcma"}) : "audio/pcm";
  if (type != "audio/pcm") return {type == "audio/pcmu" ? PcmCoding::kMuLaw : PcmCoding::kALaw, 8000};
  return {PcmCoding::kLinear, format["rate"] ? format["rate"].integer(8000, 48000) : 24000};
}

TurnDetection turn_detection_of(const Json& given) {
  // gloam does not judge from the words whether a speaker has finished, so semantic_vad only waits longer.
  const bool is_patient = given["type"] && choice_of(given["type"], {"server_vad", "semantic_vad"}) == "semantic_vad";
  const auto samples = [&](const char* key, Index usual) {
    return (given[key] ? given[key].integer(0, 10'000) : usual) * kSampleRate / 1000;
  };
  return {.threshold = given["threshold"] ? option::number_within(given["threshold"], 0, 1) : 0.5,
          .padding_samples = samples("prefix_padding_ms", 300),
          .silence_samples = samples("silence_duration_ms", is_patient ? 800 : 500),
          .responds = given["create_response"].boolean_or(true),
          .interrupts = given["interrupt_response"].boolean_or(true)};
}

TranscribeOptions hearing_of(const Json& given, bool takes_prompts) {
  TranscribeOptions options;
  if (given["language"]) option_named(options_of(options), "language").assign(given["language"], "language");
  if (takes_prompts) options.prompt = given["prompt"].string_or("");
  return options;
}

ChatOptions chat_of(const Json& given, const ToolJson& ordered, bool reasons) {
  using enum ToolChoice::Mode;
  ChatOptions options;
  ToolJson tools = ToolJson::array();
  for (std::size_t index = 0; const Json& tool : given["tools"].items()) {
    const ToolJson& function = ordered["tools"].at(index++);
    if (tool["type"]) choice_of(tool["type"], {"function"});
    tools.push_back(function_tool(tool["name"].string(), function, member(function, "parameters")));
  }
  options.settings.tools = tools.dump();
  if (const Json choice = given["tool_choice"]; choice && choice.is_string()) {
    options.tool_choice = {
        std::array{kAuto, kNone, kRequired}.at(option::choice_among(choice, {"auto", "none", "required"}))};
  } else if (choice) {
    options.tool_choice = {kNamed, choice["name"].string()};
  }
  if (const Json most = given["max_output_tokens"]; most && !(most.is_string() && most.string() == "inf"))
    options.completion.max_tokens = most.integer(1, kMostTokens);
  // Nobody waits in silence for reasoning that they did not ask for.
  if (reasons)
    options.settings.effort = given["reasoning"]["effort"] ? effort_in(given["reasoning"]["effort"]) : Effort::kNone;
  return options;
}

}  // namespace

SessionSettings::SessionSettings(const Services& services, bool only_transcribes) {
  const Settings& server = services.state.settings;
  const ToolJson pcm = {{"type", "audio/pcm"}, {"rate", 24000}};
  const ToolJson turn_detection = {{"type", "server_vad"},     {"threshold", 0.5},
                                   {"prefix_padding_ms", 300}, {"silence_duration_ms", 500},
                                   {"create_response", true},  {"interrupt_response", true}};
  shown = {{"type", only_transcribes ? "transcription" : "realtime"},
           {"object", only_transcribes ? "realtime.transcription_session" : "realtime.session"},
           {"id", new_id("sess_")}};
  shown["audio"]["input"] = {
      {"format", pcm}, {"transcription", {{"model", served_name(server.asr)}}}, {"turn_detection", turn_detection}};
  if (!only_transcribes) {
    shown["audio"]["output"] = {{"format", pcm}, {"voice", "default"}, {"speed", 1}};
    shown.update({{"model", served_name(server.chat)},
                  {"output_modalities", ToolJson::array({server.tts.empty() ? "text" : "audio"})},
                  {"instructions", ""},
                  {"tools", ToolJson::array()},
                  {"tool_choice", "auto"},
                  {"max_output_tokens", "inf"}});
  }
  read(services);
}

SessionSettings SessionSettings::updated(const ToolJson& changes, const Services& services) const {
  if (!changes.is_object()) throw ApiError(400, "the settings should be an object");
  SessionSettings next;
  merge(next.shown = shown, changes, /*is_top=*/true);
  if (json_text(next.shown).size() > kMostSettingsBytes)
    throw ApiError(400, fmt::format("a session's settings may take at most {} bytes", kMostSettingsBytes));
  next.read(services);
  return next;
}

void SessionSettings::read(const Services& services) {
  const Settings& server = services.state.settings;
  const Json given = Json::of(shown, "the session");
  only_transcribes = choice_of(given["type"], {"realtime", "transcription"}) == "transcription";
  const Json in = given["audio"]["input"];
  input = format_of(in["format"]);
  hearing = hearing_of(in["transcription"], !server.asr.empty() && services.asr().is_prompted());
  if (in["turn_detection"]) turns = turn_detection_of(in["turn_detection"]);
  if (only_transcribes) return;

  instructions = given["instructions"].string_or("");
  chat = chat_of(given, shown, services.chat().reasons());
  for (const Json& modality : given["output_modalities"].items())
    speaks = choice_of(modality, {"text", "audio"}) == "audio" || speaks;
  const Json out = given["audio"]["output"];
  output = format_of(out["format"]);
  if (speaks) voice = services.tts().voices().named_by(out["voice"]);
  if (out["speed"]) speech.speed = option::number_within(out["speed"], 0.25, 4);
}

}  // namespace gloam::server
