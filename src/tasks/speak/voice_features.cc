#include "tasks/speak/voice_features.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "audio/log_mel.h"
#include "audio/voice_spectra.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/system.h"
#include "models/glm_tts/flow.h"
#include "models/glm_tts/glm_tts.h"
#include "models/glm_tts/speech_tokenizer.h"
#include "models/layers/speech_encoder.h"
#include "runtime/model_source.h"
#include "weights/safetensors.h"

namespace gloam {
namespace {

// Raise it whenever the same recording would give other features.
constexpr int kFeaturesVersion = 2;

fs::path cache_folder(const std::string& name) { return gloam_cache_folder() / "voices" / name; }

fs::path cache_file(const Voice& voice, const OpenModel& model) {
  const std::hash<std::string> hash;
  const std::string key =
      fmt::format("{} {} {} {} {}", kFeaturesVersion, hash(voice.recording), voice.start, voice.end, model.stamp());
  return cache_folder(voice.name) / fmt::format("{:016x}.safetensors", hash(key));
}

std::optional<VoiceFeatures> read_cached(const fs::path& path) try {
  std::map<std::string, Matrix> stored;
  for (const StoredTensor& tensor : read_safetensors(path)) {
    if (tensor.element != Element::kF32 || tensor.shape.size() != 2 || tensor.count == 0) return std::nullopt;
    tensor.read(0, (stored[tensor.name] = Matrix(tensor.shape[0], tensor.shape[1])).values);
  }
  const std::vector<float>& codes = stored["codes"].values;
  const auto is_code = [](float code) { return code >= 0 && code < kSpeechCodes; };
  if (!std::ranges::all_of(codes, is_code) || stored["mel"].channels != kSpeechMelBins ||
      stored["mel"].rows > 2 * std::ssize(codes) || stored["speaker"].channels != kSpeakerSize)
    return std::nullopt;
  return VoiceFeatures{{codes.begin(), codes.end()}, stored["mel"], stored["speaker"]};
} catch (const Error&) {
  return std::nullopt;  // Absent or damaged: both mean preparing them again.
}

void write_cached(const fs::path& path, const VoiceFeatures& features, ThreadPool& pool, Watcher& watcher) try {
  make_folders(path.parent_path());
  const std::vector<float> codes(features.codes.begin(), features.codes.end());
  write_safetensors(path, {{"codes", {codes, 1}}, {"mel", features.mel}, {"speaker", features.speaker}});
  record_checksum(path, pool, watcher);
} catch (const Error& error) {
  watcher.warn(fmt::format("the voice will have to be prepared again: {}", error.what()));
}

// CAM++ takes [1, frames, bins] and gives [1, 192].
Matrix speaker_vector(const LoadedModel& model, std::span<const float> samples, bool offline, Watcher& watcher) {
  const fs::path file = locate_companion(model.model().path(), model.facts().companions.at(0), offline, watcher);
  const std::unique_ptr<Network> network = model.device().open_network(file);
  if (network->input_names().size() != 1 || network->output_names().empty())
    fail("{} does not have the one input and the output of CAM++", file.string());
  Matrix fbank = speaker_fbank(samples, model.pool());
  const HostTensor input{{1, fbank.rows, fbank.channels}, std::move(fbank.values)};
  const HostTensor output = network->run({{network->input_names()[0], input}}, watcher).at(network->output_names()[0]);
  const auto* values = std::get_if<std::vector<float>>(&output.values);
  if (values == nullptr || std::ssize(*values) != kSpeakerSize)
    fail("{} gives {} values, where CAM++ gives {}", file.string(), values != nullptr ? values->size() : 0,
         kSpeakerSize);
  Matrix vector(*values, kSpeakerSize);
  const double length =
      std::sqrt(std::inner_product(vector.values.begin(), vector.values.end(), vector.values.begin(), 0.0));
  for (float& value : vector.values) value /= static_cast<float>(std::max(length, 1e-12));
  return vector;
}

}  // namespace

Tokens speech_codes(LoadedModel& model, std::span<const float> samples, Watcher& watcher, const Tracer& tracer) {
  const std::unique_ptr<Program> tokenizer = model.compile(tts::kTokenizerGraph, watcher);
  const LogMel log_mel(kTokenizerMelBins);
  Tokens codes;
  for (Index start = 0; start < std::ssize(samples); start += kWindowSamples) {
    const Index count = std::min(kWindowSamples, std::ssize(samples) - start);
    const Matrix mel =
        log_mel.compute(samples.subspan(start, count), model.pool(), round_up(count, kSampleRate / kCodesPerSecond));
    const Tokens visible = visible_frames(mel.rows / kStemStride, ceil_div(count, kStemStride * kHopSamples),
                                          model.facts().speech.attention_block);
    const Sequence sequence{{Feed(mel), Feed(visible)}};
    tokenizer->run({&sequence, 1}, watcher, tracer);
    for (std::span<float> rows = tokenizer->output(0).values; std::ssize(rows) >= kSpeechCodes;
         rows = rows.subspan(kSpeechCodes))
      codes.push_back(static_cast<TokenId>(std::ranges::max_element(rows.first(kSpeechCodes)) - rows.begin()));
  }
  return codes;
}

VoiceFeatures voice_features(const Voice& voice, LoadedModel& model, bool offline, Watcher& watcher) {
  const fs::path cached = voice.name.empty() ? "" : cache_file(voice, model.model());
  if (!cached.empty() && is_intact(cached, model.pool(), watcher)) {
    if (std::optional<VoiceFeatures> features = read_cached(cached)) return *features;
  }

  const std::vector<float> samples = voice.samples(kSampleRate, watcher);
  VoiceFeatures features;
  features.speaker = speaker_vector(model, samples, offline, watcher);
  features.codes = speech_codes(model, samples, watcher);
  features.mel = speech_mel(voice.samples(kSpeechRate, watcher), model.pool());
  if (!cached.empty()) write_cached(cached, features, model.pool(), watcher);
  return features;
}

void forget_features(const std::string& name) {
  std::error_code ignored;
  fs::remove_all(cache_folder(name), ignored);
}

}  // namespace gloam
