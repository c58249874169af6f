// Whisper answers <|language|><|transcribe|>, and then segments of the form <|start|> words <|end|>.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tasks/transcribe/protocol.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr Index kSamplesPerTimestamp = kSampleRate / 50;
constexpr Index kMultilingualVocabulary = 51865;
constexpr Index kMostContextTokens = 223;  // Half of the positions, less its marker.

// The authors' rule: a piece holds no speech if the model says so, unless it is also sure of its words.
constexpr double kNoSpeechThreshold = 0.6;
constexpr double kConfidentLogProbability = -1;

// Whisper often leaves the last sentence of a window for the next one. If it has opened that segment, and this much
// speech follows, it may not stop: the piece ends in a pause, so the sentence is all there. If it claims to be done
// with more than the second figure to go, the rest is heard again.
constexpr Index kSpeechAfterOpenEnd = kSampleRate / 10;
constexpr Index kSpeechAfterClosedEnd = kSampleRate;
constexpr Index kLeastAdvance = kSampleRate;
constexpr Index kLeadIn = kSampleRate / 2;

class WhisperProtocol : public Protocol {
 public:
  WhisperProtocol(const OpenModel& model, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        end_(tokenizer.require("<|endoftext|>")),
        start_(tokenizer.require("<|startoftranscript|>")),
        transcribe_(tokenizer.require("<|transcribe|>")),
        no_speech_(tokenizer.require(tokenizer.find("<|nospeech|>") ? "<|nospeech|>" : "<|nocaptions|>")),
        first_timestamp_(tokenizer.require("<|notimestamps|>") + 1) {
    const Index vocabulary = model.facts().vocabulary;
    const Json settings = Json::read_if_present(model.path() / "generation_config.json")
                              .otherwise(Json::read_if_present(model.path() / "config.json"));
    multilingual_ = settings["is_multilingual"].boolean_or(vocabulary >= kMultilingualVocabulary);
    latest_first_timestamp_ = settings["max_initial_timestamp_index"].size_or(50);
    for (const Json& token : settings["suppress_tokens"].items())
      suppressed_.push_back(token.integer(0, vocabulary - 1));
    TokenId highest = std::max({end_, start_, transcribe_, no_speech_, first_timestamp_});
    for (const Language& language : all_languages()) {
      const auto token = tokenizer.find(fmt::format("<|{}|>", language.code));
      if (!token || (!multilingual_ && language.code != "en")) continue;
      languages_.push_back({&language, *token});
      highest = std::max(highest, *token);
    }
    if (languages_.empty() || highest >= vocabulary) {
      fail("{}: tokenizer.json does not fit the model's {} tokens; use the model's own", model.path().string(),
           vocabulary);
    }
  }

  std::unique_ptr<Protocol> for_recording(const Language* language, std::string_view context,
                                          Watcher& /*watcher*/) override {
    auto copy = std::make_unique<WhisperProtocol>(*this);
    if (!multilingual_) copy->language_ = copy->languages_.data();
    if (language != nullptr) {
      const auto found = std::ranges::find(copy->languages_, language, &LanguageToken::language);
      if (found == copy->languages_.end()) fail<UsageError>("this Whisper model does not know {}", language->name);
      copy->language_ = &*found;
    }
    if (context.empty()) return copy;
    const Tokens words = tokenizer_.encode(fmt::format(" {}", context));
    copy->prompt_ = {tokenizer_.require("<|startofprev|>")};
    copy->prompt_.insert(copy->prompt_.end(), words.end() - std::min(std::ssize(words), kMostContextTokens),
                         words.end());
    copy->prompt_.push_back(start_);
    return copy;
  }

  const Language* language() const override { return language_ != nullptr ? language_->language : nullptr; }

  // The language and the task are generated too, because the logits after the start say which language it is.
  Tokens prompt(Index /*audio_rows*/) const override { return prompt_; }

  bool is_word(TokenId token) const override { return token < end_; }

  void process_logits(std::span<const TokenId> generated, Logits& logits, Decoding& decoding) override {
    if (generated.empty()) decoding.no_speech_probability = std::exp(logits.at(no_speech_) - logits.log_sum_exp());
    if (generated.size() >= preamble()) return steer_transcript(generated.subspan(preamble()), logits, decoding);
    logits.allow_only({generated.empty() ? choose_language(logits, decoding) : transcribe_});
  }

  Reading read(std::span<const TokenId> generated, const Decoding& decoding) const override {
    if (decoding.no_speech_probability > kNoSpeechThreshold && decoding.mean_log_probability < kConfidentLogProbability)
      return {};
    Reading reading;
    Index reached = 0;
    Tokens open;  // The segment under way.
    const auto close = [&](Index end) {
      Tokens words = open;
      std::erase_if(words, [&](TokenId token) { return !is_word(token); });
      Index start = is_word(open[0]) ? reached : position_of(open[0]);
      // The first timestamp must fall in the first second, even if the speech does not.
      start = std::max(start, decoding.loudness.first_sound(start, end) - kLeadIn);
      std::string text = on_one_line(tokenizer_.decode(words));
      if (!text.empty()) {
        reading.segments.push_back({.start = seconds_of(std::min(start, decoding.samples)),
                                    .end = seconds_of(std::min(end, decoding.samples)),
                                    .text = std::move(text),
                                    .tokens = open});
      }
      reached = end;
      open.clear();
    };
    for (const TokenId token : generated.subspan(std::min(preamble(), generated.size()))) {
      open.push_back(token);
      if (is_timestamp(token) && open.size() > 1) close(position_of(token));
    }
    // A segment that was opened and left empty may be a speaker too quiet to count as voiced beside the rest.
    const bool left_quiet_speech = open.size() == 1 && !decoding.loudness.is_silent(reached + kLeadIn);
    const bool left_speech =
        open.empty() && decoding.loudness.voiced_samples(reached, decoding.samples) >= kSpeechAfterClosedEnd;
    if (reached >= kLeastAdvance && (left_quiet_speech || left_speech)) {
      reading.unread_from = reached;
    } else if (!open.empty()) {
      close(decoding.samples);
    }
    return reading;
  }

 private:
  struct LanguageToken {
    const Language* language;
    TokenId token;
  };

  std::size_t preamble() const { return multilingual_ ? 2 : 0; }
  bool is_timestamp(TokenId token) const { return token >= first_timestamp_; }
  Index position_of(TokenId timestamp) const { return (timestamp - first_timestamp_) * kSamplesPerTimestamp; }

  // The first piece with speech in it settles the language of the recording.
  TokenId choose_language(Logits& logits, const Decoding& decoding) {
    if (language_ != nullptr) return language_->token;
    const auto likeliest =
        std::ranges::max_element(languages_, {}, [&](LanguageToken entry) { return logits.at(entry.token); });
    if (decoding.no_speech_probability <= kNoSpeechThreshold) language_ = &*likeliest;
    return likeliest->token;
  }

  void steer_transcript(std::span<const TokenId> said, Logits& logits, const Decoding& decoding) const {
    for (const Index token : suppressed_) logits.forbid(token);
    logits.forbid(end_ + 1, first_timestamp_);
    if (said.empty()) {
      logits.forbid(0, first_timestamp_);
      logits.forbid(first_timestamp_ + latest_first_timestamp_ + 1, logits.size());
      return;
    }
    // Words follow an opening timestamp. Another timestamp, or the end, follows a closing one.
    const bool opened = is_timestamp(said.back()) && (said.size() == 1 || is_timestamp(said[said.size() - 2]));
    const bool closed = is_timestamp(said.back()) && !opened;
    if (opened) logits.forbid(first_timestamp_, logits.size());
    if (opened && said.size() > 1 &&
        decoding.loudness.voiced_samples(position_of(said.back()), decoding.samples) >= kSpeechAfterOpenEnd) {
      logits.forbid(end_);
    }
    if (closed) logits.forbid(0, end_);
    // Time never runs backwards, and a segment has some length.
    logits.forbid(first_timestamp_, std::ranges::max(said) + (closed ? 0 : 1));
    // The chance that a segment ends here is spread over many timestamps, so they compete as one.
    if (logits.log_sum_exp_of(first_timestamp_, logits.size()) > logits.best_of(0, first_timestamp_).logit)
      logits.forbid(0, first_timestamp_);
  }

  const Tokenizer& tokenizer_;
  TokenId end_;
  TokenId start_;
  Tokens prompt_ = {start_};
  TokenId transcribe_;
  TokenId no_speech_;
  TokenId first_timestamp_;
  bool multilingual_;
  Index latest_first_timestamp_;
  std::vector<Index> suppressed_;
  std::vector<LanguageToken> languages_;
  const LanguageToken* language_ = nullptr;
};

}  // namespace

std::unique_ptr<Protocol> whisper_protocol(const OpenModel& model, const Tokenizer& tokenizer) {
  return std::make_unique<WhisperProtocol>(model, tokenizer);
}

}  // namespace gloam
