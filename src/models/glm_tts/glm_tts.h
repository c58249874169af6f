// GLM-TTS: a speech tokenizer turns a voice into codes, a Llama continues them with those of a text, a flow turns codes
// into a mel, and the vocoder HiFT turns that into sound. These are the names of its graphs.
#pragma once

namespace gloam::tts {

inline constexpr const char* kTokenizerGraph = "speech_tokenizer";
inline constexpr const char* kLlamaGraph = "llm";
inline constexpr const char* kModulationGraph = "flow_modulation";
inline constexpr const char* kContextGraph = "flow_context";
inline constexpr const char* kVelocityGraph = "flow_velocity";
inline constexpr const char* kPitchGraph = "hift_pitch";
inline constexpr const char* kSourceGraph = "hift_source";
inline constexpr const char* kFilterGraph = "hift_filter";

}  // namespace gloam::tts
