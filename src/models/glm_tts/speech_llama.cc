#include "models/glm_tts/speech_llama.h"

#include "base/error.h"
#include "models/glm_tts/speech_tokenizer.h"
#include "models/llama.h"
#include "weights/derived.h"

namespace gloam {

void record_speech_llama(const Checkpoint& checkpoint, const SpeechFacts& tokens, Graph& graph) {
  const LlamaConfig config = LlamaConfig::read(checkpoint.config());
  const Scope model(checkpoint, "model");
  const Weight table = llama_embedding_table(config, model);
  const Weight whole = checkpoint.has("lm_head.weight") ? head_or_table(checkpoint, table) : table;
  const Weight head = stacked(fmt::format("speech_head_{}_{}", tokens.end_audio, tokens.first_code),
                              {rows_of(whole, tokens.end_audio, 1), rows_of(whole, tokens.first_code, kSpeechCodes)});
  const Value states = llama_states(config, model, embed(graph.input_ids("input_ids", "tokens"), table));
  // An int8 head is reported to be audible.
  graph.output("logits", linear(chosen_rows(states), head, {}, Precision::kBf16));
}

}  // namespace gloam
