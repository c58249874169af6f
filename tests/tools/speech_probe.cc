// Runs one stage of GLM-TTS on given inputs: speech_probe STAGE MODEL DEVICE PRECISION INPUTS OUTPUTS. The last two
// are safetensors files of F32 matrices.
#include <algorithm>
#include <iostream>

#include "audio/voice_spectra.h"
#include "base/error.h"
#include "models/glm_tts/glm_tts.h"
#include "tasks/speak/speaker.h"
#include "weights/safetensors.h"

namespace gloam {
namespace {

using Matrices = std::map<std::string, Matrix>;

Tokens ids_of(const Matrix& matrix) { return {matrix.values.begin(), matrix.values.end()}; }
Matrix column_of(const Tokens& ids) { return {std::vector<float>(ids.begin(), ids.end()), 1}; }

Noise injected(const Matrix& noise) {
  return [&noise](std::span<float> out) { std::copy_n(noise.values.begin(), out.size(), out.begin()); };
}

Matrices voice(LoadedModel& model, Matrices& in, Watcher& watcher) {
  Matrices out = {{"voice_mel", speech_mel(in["at_24k"].values, model.pool())},
                  {"fbank", speaker_fbank(in["at_16k"].values, model.pool())}};
  const Tracer keep = [&](const std::string& name, std::span<const float> values, Index channels) {
    out[name] = {values, channels};
  };
  out["voice_codes"] = column_of(speech_codes(model, in["at_16k"].values, watcher, keep));
  return out;
}

Matrices llama(LoadedModel& model, Matrices& in, Watcher& watcher) {
  const auto program = model.compile(tts::kLlamaGraph, watcher);
  const auto cache = program->new_cache();
  const Tokens ids = ids_of(in["ids"]);
  return {{"logits", run_once(*program, {{Feed(ids)}, cache.get(), std::ssize(ids)}, watcher)}};
}

Matrices flow(LoadedModel& model, Matrices& in, Watcher& watcher) {
  FlowSolver solver(model, watcher);
  const VoiceFeatures voice{ids_of(in["voice_codes"]), in["voice_mel"], in["speaker"]};
  const Matrix modulation = solver.modulation(voice, ids_of(in["steps"]).at(0), watcher);
  return {{"mel", solver.solve(voice, modulation, ids_of(in["codes"]), injected(in["noise"]), watcher)}};
}

Matrices vocoder(LoadedModel& model, Matrices& in, Watcher& watcher) {
  Vocoder vocoder(model, watcher);
  const std::vector<float> source = vocoder.source(in["mel"], injected(in["noise"]), watcher);
  return {{"source", {source, 1}},
          {"sound", {vocoder.filter(in["mel"], source, 0, watcher), 1}},
          {"filtered", {vocoder.filter(in["mel"], in["source"].values, 0, watcher), 1}}};
}

Matrices sampler(LoadedModel& /*model*/, Matrices& in, Watcher& /*watcher*/) {
  const std::vector<float>& given = in["settings"].values;
  const Sampling settings{.temperature = given.at(0),
                          .top_k = static_cast<Index>(given.at(1)),
                          .top_p = given.at(2),
                          .repetition = Sampling::Repetition{static_cast<Index>(given.at(3)), given.at(4) / 100.0}};
  Sampler sampler(settings, [next = in["uniforms"].values.begin()]() mutable { return *next++; });
  Matrix& logits = in["logits"];
  Tokens choices(logits.rows);
  for (Index row = 0; row < logits.rows; ++row)
    choices[row] = sampler.choose(HostLogits().over({logits.row(row), logits.row(row + 1)}));
  return {{"choices", column_of(choices)}};
}

void probe(const std::vector<std::string>& arguments) {
  const std::map<std::string, decltype(&voice)> stages = {
      {"voice", voice}, {"llama", llama}, {"flow", flow}, {"vocoder", vocoder}, {"sampler", sampler}};
  Matrices inputs;
  for (const StoredTensor& tensor : read_safetensors(arguments.at(4)))
    tensor.read(0, (inputs[tensor.name] = Matrix(tensor.shape.at(0), tensor.shape.at(1))).values);
  RuntimeOptions options{.device = arguments.at(2)};
  if (arguments.at(3) == "f32") options.precision = Precision::kF32;
  if (arguments.at(3) == "int8-flow") options.flow_precision = Precision::kInt8;
  Watcher watcher;
  const OpenModel opened(fs::path(arguments.at(1)));
  LoadedModel model(opened, options, watcher);
  write_safetensors(arguments.at(5), stages.at(arguments.at(0))(model, inputs, watcher));
}

}  // namespace
}  // namespace gloam

int main(int count, char** arguments) try {
  gloam::probe({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
