// GLM-TTS's files and what is known of them.
#pragma once

#include <array>
#include <map>

#include "models/tts/speech_llama.h"
#include "text/tokenizer.h"

namespace gloam {

inline constexpr const char* kSpeechArchitecture = "GLM-TTS";
inline constexpr const char* kSpeechTokenizerFolder = "vq32k-phoneme-tokenizer";

enum class Stage : std::uint8_t {
  kSpeechTokenizer,
  kLlama,
  kModulation,
  kContext,
  kVelocity,
  kPitch,
  kSource,
  kFilter
};

inline constexpr std::array kStages = {Stage::kSpeechTokenizer, Stage::kLlama, Stage::kModulation, Stage::kContext,
                                       Stage::kVelocity,        Stage::kPitch, Stage::kSource,     Stage::kFilter};

std::string name_of(Stage stage);

// Where a stage lies in a package.
fs::path graph_file(Stage stage);

// The published folder, or a package of it.
bool is_speech_model(const fs::path& folder);

// Throws if the published folder's configs describe a model that gloam cannot run. It needs none of the weights.
void check_speech_configs(const fs::path& folder);

// Opening one checks every file and tensor, and reads no weights.
class SpeechModel {
 public:
  explicit SpeechModel(const fs::path& folder);

  const fs::path& path() const { return path_; }
  bool is_package() const { return graphs_.empty(); }
  // Not for a package, whose graphs are files.
  const Graph& graph(Stage stage) const { return graphs_.at(stage); }
  // Changes whenever the weights may have.
  const std::string& stamp() const { return stamp_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  SpeechTokens tokens() const { return tokens_; }
  Index context() const { return context_; }
  Index attention_block() const { return attention_block_; }  // Of the speech tokenizer.
  Tokens encode(std::string_view spoken) const;

 private:
  void read_tokens(Index vocabulary);
  void record_graphs();

  fs::path path_;
  Tokenizer tokenizer_;
  SpeechTokens tokens_;
  Index context_ = 0;
  Index attention_block_ = 0;
  std::map<Stage, Graph> graphs_;
  std::map<std::string, StoredTensor> tensors_;
  std::string stamp_;
};

}  // namespace gloam
