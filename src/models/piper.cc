// Piper's voices: each is one VITS network, published as ONNX, from phonemes to samples. So it has no graph here.
#include "models/model.h"

namespace gloam {
namespace {

void read_facts(const ModelFiles& files, ModelFacts& facts) {
  const Json settings = files.settings(".onnx.json");
  if (!settings["phoneme_id_map"]) settings["phoneme_id_map"].reject("is missing, so this is not a Piper voice");
  if (const Json type = settings["phoneme_type"]; type.string_or("espeak") != "espeak")
    type.reject("should be espeak: gloam has none of Piper's other ways of reading text");
  facts.vocabulary = settings["num_symbols"].size_or(256);
}

}  // namespace

Family piper_family() {
  return {.name = "Piper", .landmarks = {".onnx.json"}, .facts = {.task = Task::kSpeak}, .read_facts = read_facts};
}

}  // namespace gloam
