// What a model can do, and what a task needs to know to use it. Callers ask these, and never which family it is of.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph_facts.h"
#include "graph/token_facts.h"
#include "weights/pinned_file.h"

namespace gloam {

// kNone is for a model that only serves another, as a voice detector does.
enum class Task : std::uint8_t { kNone, kChat, kTranscribe, kSpeak };

// The command that does it, such as "chat".
const char* name_of(Task task);

// The graphs of a model that generates tokens. All but the decoder are optional.
inline constexpr const char* kEmbeddingGraph = "embedding";  // ids, audio rows -> embeddings
inline constexpr const char* kDecoderGraph = "decoder";      // ids or embeddings[, audio rows] -> logits[, states]
inline constexpr const char* kDraftGraph = "draft";  // next ids, states -> logits of the ids after those, states

// Of a model that takes sound: an encoder turns 30 s of log-mel frames into rows for the decoder.
struct AudioFacts {
  const char* encoder = "";  // The graph's name.
  Index mel_bins = 0;
  Index frames_per_row = 0;
  // If set, the rows take the place of this token in the prompt. If not, the decoder attends to all 30 s of them.
  std::string_view placeholder;
  bool writes_timestamps = false;  // It is prompted with tokens for a language and a task, and not in words.
  bool mistakes_chinese = false;

  bool cross_attends() const { return placeholder.empty(); }
};

// What holds where a chat model's own files are silent.
struct ChatDefaults {
  std::string_view format;       // Empty if there is no telling.
  bool format_is_guess = false;  // Models of this architecture differ in it.
  bool samples = false;
  float temperature = 1;
  float top_p = 1;
  Index top_k = 0;
  // Another temperature and top-p, unless the files depart from the two above.
  std::optional<std::pair<float, float>> without_reasoning;
  std::vector<std::string_view> stop_tokens;  // They end an answer, besides the ids that the files list.
};

// GLM's makers advise sampling, which their files do not say. Some GGUF files list only the first of the stop tokens.
ChatDefaults glm_chat_defaults();

// Of a model that continues text with speech codes.
struct SpeechFacts {
  TokenId begin_audio = 0;
  TokenId end_audio = 0;
  TokenId first_code = 0;     // Code c is this token plus c.
  Index attention_block = 0;  // Of its speech tokenizer, in frames. 0 if every frame sees all.
};

struct ModelFacts {
  std::string architecture;
  Task task = Task::kNone;
  std::vector<GraphFacts> graphs;  // In the order in which they run.

  TokenFacts tokens;
  Index vocabulary = 0;         // The width of the logits.
  Index context = 0;            // The decoder's positions.
  Index usual_positions = 512;  // What memory is planned for.
  bool has_experts = false;     // It is a mixture of experts (MoE).
  std::string_view genai_type;  // What onnxruntime-genai calls it. Empty if that cannot load it.

  fs::path rank_tokenizer;             // The folder of its tokenizer, if that is a rank file and not a tokenizer.json.
  std::vector<PinnedFile> companions;  // Networks that it needs, but that are published elsewhere.
  ChatDefaults chat;
  std::optional<AudioFacts> audio;
  SpeechFacts speech;

  // Null if it has none of that name.
  const GraphFacts* graph(std::string_view name) const;
};

// The least that holds for any chat model with one graph.
ModelFacts decoder_only_facts();

}  // namespace gloam
