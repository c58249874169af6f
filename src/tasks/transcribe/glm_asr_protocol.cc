// GLM-ASR is asked in a chat turn, and answers with the words alone. It gives no times, so each sentence's are
// estimated: the piece's speech is shared out by the length of the text.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "tasks/transcribe/protocol.h"
#include "text/prompt.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::string_view kInstruction = "Please transcribe this audio into text";
constexpr std::size_t kShortestSentenceBytes = 16;  // Keeps "Dr." with what follows.

bool ends_sentence(std::string_view text, std::string_view next) {
  const auto ends_with_any = [&](auto marks) {
    return std::ranges::any_of(marks, [&](auto mark) { return text.ends_with(mark); });
  };
  if (ends_with_any(std::array{"。", "！", "？"})) return true;
  const std::size_t last_word = text.size() - (text.rfind(' ') + 1);
  const bool abbreviation = text.ends_with('.') && last_word <= 4 &&
                            std::isupper(static_cast<unsigned char>(text[text.size() - last_word])) != 0;
  return next.starts_with(' ') && !abbreviation && ends_with_any(std::array{".", "!", "?"});
}

class GlmAsrProtocol : public Protocol {
 public:
  GlmAsrProtocol(const OpenModel& model, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer), placeholder_(model.facts().tokens.audio_placeholder.value_or(-1)) {
    const Json processor = Json::read_if_present(model.path() / "processor_config.json");
    std::string instruction(trim(processor["default_transcription_prompt"].string_or("")));
    if (instruction.empty()) instruction = kInstruction;  // Without one, the model loops or says nothing.
    before_ = Prompt().control("<|user|>").text("\n").control("<|begin_of_audio|>").encode(tokenizer);
    after_ = Prompt()
                 .control("<|end_of_audio|>")
                 .control("<|user|>")
                 .text("\n")
                 .text(instruction)
                 .control("<|assistant|>")
                 .text("\n")
                 .encode(tokenizer);
  }

  std::unique_ptr<Protocol> for_recording(const TranscribeOptions& options, Watcher& watcher) override {
    if (!trim(options.prompt).empty())
      throw OptionError("GLM-ASR takes no prompt; give names and terms as hot words (keywords) instead", "prompt");
    if (options.translates)
      throw OptionError("GLM-ASR does not translate; use a Whisper, such as openai/whisper-small", "translate");
    if (options.language != nullptr && options.chinese_script == ChineseScript::kAsWritten &&
        !std::exchange(warned_, true))
      watcher.warn("GLM-ASR cannot be told the language, so that only labels the result");
    auto copy = std::make_unique<GlmAsrProtocol>(*this);
    copy->language_ = options.language;
    return copy;
  }

  Tokens prompt(Index audio_rows) const override {
    Tokens tokens = before_;
    tokens.insert(tokens.end(), audio_rows, placeholder_);
    tokens.insert(tokens.end(), after_.begin(), after_.end());
    return tokens;
  }

  bool is_word(TokenId /*token*/) const override { return true; }

  void process_logits(std::span<const TokenId> /*generated*/, Logits& /*logits*/, Decoding& decoding) override {
    decoding.language = language_;
  }

  std::vector<Segment> read(std::span<const TokenId> generated, const Decoding& decoding) const override {
    const Piece& piece = decoding.piece;
    std::vector<Segment> sentences = sentences_of(generated);
    Index total = 0;
    for (const Segment& sentence : sentences) total += display_width(sentence.text) + 1;
    const Index speech = piece.speech_between(0, piece.size());
    Index position = 0;
    for (Index done = 0, passed = 0; Segment& sentence : sentences) {
      sentence.start = seconds_of(std::min(position, piece.size()));
      done += display_width(sentence.text) + 1;
      for (; passed < speech * done / total; position += kStepSamples)
        passed += piece.speech_between(position, position + kStepSamples);
      sentence.end = seconds_of(std::min(position, piece.size()));
    }
    return sentences;
  }

 private:
  std::vector<Segment> sentences_of(std::span<const TokenId> tokens) const {
    std::vector<Segment> sentences;
    Tokens sentence;
    std::string bytes;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      sentence.push_back(tokens[i]);
      bytes += tokenizer_.bytes_of(tokens[i]);
      const bool last = i + 1 == tokens.size();
      if (!last && (bytes.size() < kShortestSentenceBytes || !ends_sentence(bytes, tokenizer_.bytes_of(tokens[i + 1]))))
        continue;
      if (std::string text = on_one_line(repair_utf8(bytes)); !text.empty())
        sentences.push_back({.text = std::move(text), .tokens = sentence});
      sentence.clear();
      bytes.clear();
    }
    return sentences;
  }

  const Tokenizer& tokenizer_;
  TokenId placeholder_;
  Tokens before_;
  Tokens after_;
  const Language* language_ = nullptr;
  bool warned_ = false;
};

}  // namespace

std::unique_ptr<Protocol> glm_asr_protocol(const OpenModel& model, const Tokenizer& tokenizer) {
  return std::make_unique<GlmAsrProtocol>(model, tokenizer);
}

}  // namespace gloam
