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

// Whisper often leaves the last sentence of a window for the next one. If it has opened that segment, and this much
// speech follows, it may not stop: the piece ends in a pause, so the sentence is all there.
constexpr Index kSpeechAfterOpenEnd = kSampleRate / 3;

// On accented or distant speech, Whisper guesses at languages of which it heard little. So those that have over 4,000
// hours in its training start this many logits ahead.
constexpr auto kCommonLanguages =
    std::to_array<std::string_view>({"en", "zh", "de", "es", "ru", "fr", "pt", "ko", "ja", "tr", "pl"});
constexpr float kCommonLead = 2;
constexpr double kConfidentChange = 0.8;         // The probability at which a piece may leave the language so far,
constexpr Index kSpeechForChange = kSampleRate;  // if it has this much speech.
constexpr double kRival = 0.05;  // A second common language with this probability may be in the piece too.

Json settings_of(const OpenModel& model) {
  return model.files()
      .settings_if_present("generation_config.json")
      .otherwise(model.files().settings_if_present("config.json"));
}

class WhisperProtocol : public Protocol {
 public:
  WhisperProtocol(const OpenModel& model, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        end_(tokenizer.require("<|endoftext|>")),
        start_(tokenizer.require("<|startoftranscript|>")),
        task_(tokenizer.require("<|transcribe|>")),
        no_speech_(tokenizer.require(tokenizer.find("<|nospeech|>") ? "<|nospeech|>" : "<|nocaptions|>")),
        first_timestamp_(tokenizer.require("<|notimestamps|>") + 1) {
    const Index vocabulary = model.facts().vocabulary;
    const Json settings = settings_of(model);
    multilingual_ = is_multilingual(model);
    latest_first_timestamp_ = settings["max_initial_timestamp_index"].size_or(50);
    for (const Json& token : settings["suppress_tokens"].items())
      suppressed_.push_back(token.integer(0, vocabulary - 1));
    TokenId highest = std::max({end_, start_, task_, no_speech_, first_timestamp_});
    for (const Language& language : all_languages()) {
      const auto token = tokenizer.find(fmt::format("<|{}|>", language.code));
      if (!token || (!multilingual_ && language.code != "en")) continue;
      languages_.push_back({&language, *token, std::ranges::count(kCommonLanguages, language.code) > 0});
      highest = std::max(highest, *token);
    }
    if (languages_.empty() || highest >= vocabulary) {
      fail("{}: tokenizer.json does not fit the model's {} tokens; use the model's own", model.path().string(),
           vocabulary);
    }
  }

  std::unique_ptr<Protocol> for_recording(const TranscribeOptions& options, Watcher& /*watcher*/) override {
    auto copy = std::make_unique<WhisperProtocol>(*this);
    if (options.language != nullptr) {
      std::erase_if(copy->languages_, [&](const LanguageToken& entry) { return entry.language != options.language; });
      if (copy->languages_.empty()) fail<UsageError>("this Whisper model does not know {}", options.language->name);
    }
    if (options.translates && !multilingual_)
      throw OptionError("this Whisper model knows only English, so it cannot translate", "translate");
    if (options.translates) copy->task_ = tokenizer_.require("<|translate|>");
    const std::string_view context = trim(options.prompt);
    if (context.empty()) return copy;
    const Tokens words = tokenizer_.encode(fmt::format(" {}", context));
    copy->prompt_ = {tokenizer_.require("<|startofprev|>")};
    copy->prompt_.insert(copy->prompt_.end(), words.end() - std::min(std::ssize(words), kMostContextTokens),
                         words.end());
    copy->prompt_.push_back(start_);
    return copy;
  }

  // The language and the task are generated too, because the logits after the start say which language it is.
  Tokens prompt(Index /*audio_rows*/) const override { return prompt_; }

  bool is_word(TokenId token) const override { return token < end_; }

  void process_logits(std::span<const TokenId> generated, Logits& logits, Decoding& decoding) override {
    if (generated.empty()) decoding.no_speech_probability = std::exp(logits.at(no_speech_) - logits.log_sum_exp());
    if (!multilingual_) decoding.language = languages_[0].language;
    if (generated.size() >= preamble()) return steer_transcript(generated.subspan(preamble()), logits, decoding);
    logits.allow_only({generated.empty() ? choose_language(logits, decoding) : task_});
  }

  std::vector<Segment> read(std::span<const TokenId> generated, const Decoding& decoding) const override {
    const Index size = decoding.piece.size();
    std::vector<Segment> segments;
    Index reached = 0;
    Tokens open;  // The segment under way.
    const auto close = [&](Index end) {
      Tokens words = open;
      std::erase_if(words, [&](TokenId token) { return !is_word(token); });
      const Index start = is_word(open[0]) ? reached : position_of(open[0]);
      if (std::string text = on_one_line(tokenizer_.decode(words)); !text.empty()) {
        segments.push_back({.start = seconds_of(std::min(start, size)),
                            .end = seconds_of(std::min(end, size)),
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
    if (!open.empty()) close(size);
    return segments;
  }

 private:
  struct LanguageToken {
    const Language* language;
    TokenId token;
    bool is_common;
  };

  std::size_t preamble() const { return multilingual_ ? 2 : 0; }
  bool is_timestamp(TokenId token) const { return token >= first_timestamp_; }
  Index position_of(TokenId timestamp) const { return (timestamp - first_timestamp_) * kSamplesPerTimestamp; }

  // A piece keeps the language so far, unless the model is confident of another.
  TokenId choose_language(Logits& logits, Decoding& decoding) {
    const float total = logits.log_sum_exp();
    std::vector<std::pair<double, const LanguageToken*>> odds;
    double sum = 1e-300;
    for (const LanguageToken& entry : languages_)
      sum += odds.emplace_back(std::exp(double{logits.at(entry.token) - total + (entry.is_common ? kCommonLead : 0)}),
                               &entry)
                 .first;
    std::ranges::stable_sort(odds, std::greater(), [](const auto& each) { return each.first; });
    decoding.may_mix_languages = odds.size() > 1 && odds[1].second->is_common && odds[1].first / sum > kRival;

    const Piece& piece = decoding.piece;
    const bool is_confident = odds[0].first / sum >= kConfidentChange &&
                              piece.speech_between(0, piece.size()) >= kSpeechForChange &&
                              piece.is_sure_between(0, piece.size());
    if (decoding.is_first_hearing) decoding.language = language_so_far_;
    if (is_confident || decoding.language == nullptr) decoding.language = odds[0].second->language;
    if (is_confident && decoding.is_first_hearing) language_so_far_ = decoding.language;
    return std::ranges::find(languages_, decoding.language, &LanguageToken::language)->token;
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
    const Piece& piece = decoding.piece;
    if (opened && said.size() > 1 && piece.is_sure_between(position_of(said.back()), piece.size()) &&
        piece.speech_between(position_of(said.back()), piece.size()) >= kSpeechAfterOpenEnd) {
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
  TokenId task_;
  TokenId no_speech_;
  TokenId first_timestamp_;
  bool multilingual_;
  Index latest_first_timestamp_;
  std::vector<Index> suppressed_;
  std::vector<LanguageToken> languages_;
  const Language* language_so_far_ = nullptr;
};

}  // namespace

bool is_multilingual(const OpenModel& whisper) {
  return settings_of(whisper)["is_multilingual"].boolean_or(whisper.facts().vocabulary >= kMultilingualVocabulary);
}

std::unique_ptr<Protocol> whisper_protocol(const OpenModel& model, const Tokenizer& tokenizer) {
  return std::make_unique<WhisperProtocol>(model, tokenizer);
}

}  // namespace gloam
