#include "tasks/transcribe/aligner.h"

#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "audio/loudness.h"
#include "tasks/transcribe/alignment_path.h"
#include "tasks/transcribe/protocol.h"
#include "tasks/transcribe/words.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr Index kAlignedFrame = kSampleRate / 50;
constexpr float kLeastAttention = 1e-4F;
constexpr Index kMostHeads = 24;
constexpr Index kTaskRows = 16;  // They share a head's keys while those are in the cache.
constexpr Index kFrameRun = 32;  // Their scores are summed in registers.

// The text is read twice. Letter by letter, attention is sharp but can stray, and runs a frame behind the sound. Token
// by token it is steady but coarse, and runs two frames ahead.
constexpr float kTokenShare = 0.3F;
constexpr Index kLetterLag = 1;
constexpr Index kTokenLead = 2;

constexpr double kSegmentSlack = 0.6;  // Seconds of speech beyond a segment that its words may still claim.

struct Spelling {
  Tokens tokens;
  std::vector<Index> first_of = {0};  // Each word's first token, and then the end.

  void add(const Tokens& word) {
    tokens.insert(tokens.end(), word.begin(), word.end());
    first_of.push_back(std::ssize(tokens));
  }
  std::span<const TokenId> of_words(Index first, Index end) const {
    return std::span(tokens).subspan(first_of[first], first_of[end] - first_of[first]);
  }
};

// So that each frame's attention is shared out among the tokens.
void normalize_columns(Matrix& attention) {
  for (Index frame = 0; frame < attention.channels; ++frame) {
    float total = 1e-20F;
    for (Index row = 0; row < attention.rows; ++row) total += attention.row(row)[frame];
    for (Index row = 0; row < attention.rows; ++row) attention.row(row)[frame] /= total;
  }
}

// [words, frames]: the logarithm of the attention of each word's tokens.
Matrix scores_of_words(const Matrix& attention, const Spelling& spelling) {
  Matrix scores(std::ssize(spelling.first_of) - 1, attention.channels);
  for (Index word = 0; word < scores.rows; ++word) {
    for (Index frame = 0; frame < scores.channels; ++frame) {
      float sum = kLeastAttention;
      for (Index token = spelling.first_of[word]; token < spelling.first_of[word + 1]; ++token)
        sum += attention.row(token)[std::max<Index>(frame - kTokenLead, 0)];
      scores.row(word)[frame] = std::log(sum);
    }
  }
  return scores;
}

// The probability that no word is said in each frame: by its level, by the detector, and by lying outside the segments.
std::vector<float> silence_in(const Piece& piece, std::span<const Segment> segments) {
  std::vector<float> levels = Loudness(piece.samples).decibels(kAlignedFrame);
  std::vector<float> sorted = levels;
  std::ranges::sort(sorted);
  const float loud = sorted[sorted.size() * 9 / 10];
  const float threshold = std::min(std::max(loud - 30, sorted[sorted.size() / 33] + 6), loud - 12);
  for (Index frame = 0; float& level : levels) {
    const Index middle = frame++ * kAlignedFrame + kAlignedFrame / 2;
    const auto holds = [time = seconds_of(middle)](const Segment& segment) {
      return time > segment.start - kSegmentSlack && time < segment.end + kSegmentSlack;
    };
    const float unheard = std::ranges::any_of(segments, holds) ? 1 - piece.step_at(middle).probability / 0.3F : 1;
    level = std::clamp(std::max(1 / (1 + std::exp((level - threshold) / 2)), unheard), 0.02F, 0.98F);
  }
  return levels;
}

}  // namespace

// Has the decoder read texts about one piece, and works out the attention of the chosen heads.
class Aligner::Reader {
 public:
  Reader(const Aligner& aligner, const Tensor& audio, Index frames, const Language* language, Watcher& watcher)
      : aligner_(aligner),
        decoder_(aligner.engine_.decoder()),
        frames_(frames),
        watcher_(watcher),
        cache_(decoder_.new_cache()) {
    const Tokenizer& tokenizer = aligner.tokenizer_;
    prompt_ = {tokenizer.require("<|startoftranscript|>")};
    if (aligner.multilingual_) {
      const auto token = tokenizer.find(fmt::format("<|{}|>", language != nullptr ? language->code : "en"));
      prompt_.insert(prompt_.end(), {token.value_or(tokenizer.require("<|en|>")), tokenizer.require("<|transcribe|>")});
    }
    const std::map<Index, Matrix> keys = run(prompt_, audio, *cache_, "keys");
    prompt_.push_back(tokenizer.require("<|notimestamps|>"));
    for (const Head& head : aligner.heads_) {
      Matrix& transposed = keys_.emplace_back(aligner.head_size_, round_up(frames, kFrameRun));
      for (Index frame = 0; frame < frames; ++frame) {
        const float* key = keys.at(head.layer).row(frame) + head.index * aligner.head_size_;
        for (Index channel = 0; channel < transposed.rows; ++channel) transposed.row(channel)[frame] = key[channel];
      }
    }
  }

  Index room() const { return decoder_.context() - std::ssize(prompt_); }

  // Adds to `attention`, from its row `first` on, that with which each token is predicted, and then the next one.
  void read(std::span<const TokenId> before, std::span<const TokenId> tokens, Matrix& attention, Index first) {
    Tokens all = prompt_;
    all.insert(all.end(), before.begin(), before.end());
    all.insert(all.end(), tokens.begin(), tokens.end());
    const std::map<Index, Matrix> queries = run(all, Tensor(), *cache_->fork(cache_->length()), "queries");
    const Index rows = std::ssize(tokens) + 1;
    aligner_.engine_.model().pool().run(ceil_div(rows, kTaskRows), [&](Index task, int /*thread*/) {
      const Index end = std::min(rows, (task + 1) * kTaskRows);
      std::fill(attention.row(first + task * kTaskRows), attention.row(first + end), 0.0F);
      for (std::size_t index = 0; index < keys_.size(); ++index) {
        const Head& head = aligner_.heads_[index];
        for (Index row = task * kTaskRows; row < end; ++row) {
          add_attention(queries.at(head.layer).row(std::ssize(before) + row) + head.index * aligner_.head_size_,
                        keys_[index], attention.row(first + row));
        }
      }
    });
  }

 private:
  // Returns the cross-attention's queries or keys, for the layers that have a chosen head.
  std::map<Index, Matrix> run(const Tokens& tokens, const Tensor& audio, KvCache& cache, std::string_view kind) {
    std::map<Index, Matrix> found;
    const Tracer tracer = [&](const std::string& name, std::span<const float> values, Index channels) {
      for (const Head& head : aligner_.heads_) {
        if (name == fmt::format("decoder.layers.{}.cross_{}", head.layer, kind))
          found.try_emplace(head.layer, values, channels);
      }
    };
    const Decoder::Chunk chunk{tokens, &audio, &cache, 0};
    decoder_.run({&chunk, 1}, watcher_, tracer);
    return found;
  }

  void add_attention(const float* query, const Matrix& keys, float* sum) const {
    std::vector<float> scores(keys.channels);
    const float scale = 1 / std::sqrt(static_cast<float>(keys.rows));
    for (Index frame = 0; frame < keys.channels; frame += kFrameRun) {
      std::array<float, kFrameRun> run{};
      for (Index channel = 0; channel < keys.rows; ++channel) {
        for (Index i = 0; i < kFrameRun; ++i) run[i] += query[channel] * keys.row(channel)[frame + i];
      }
      for (Index i = 0; i < kFrameRun; ++i) scores[frame + i] = run[i] * scale;
    }
    scores.resize(frames_);
    const float highest = std::ranges::max(scores);
    float total = 0;
    for (float& score : scores) total += score = std::exp(std::max(score - highest, Logits::kNegligible));
    for (Index frame = 0; frame < frames_; ++frame) sum[frame] += scores[frame] / total;
  }

  const Aligner& aligner_;
  Decoder& decoder_;
  Index frames_;
  Watcher& watcher_;
  std::unique_ptr<KvCache> cache_;
  Tokens prompt_;
  std::vector<Matrix> keys_;  // [head size, frames] for each head.
};

bool Aligner::can_use(const Engine& engine) {
  const std::optional<AudioFacts>& audio = engine.model().facts().audio;
  const Backend& backend = engine.model().device().backend();
  return audio && audio->writes_timestamps && backend.traces_values() && backend.rewinds_caches();
}

Aligner::Aligner(Engine& engine, const Tokenizer& tokenizer)
    : engine_(engine), tokenizer_(tokenizer), multilingual_(is_multilingual(engine.model().model())) {
  const ModelFiles& files = engine.model().model().files();
  const Index layers = files.config()["decoder_layers"].size();
  const Index heads = files.config()["decoder_attention_heads"].size();
  head_size_ = files.config()["d_model"].size() / heads;
  for (const Json& pair : files.settings_if_present("generation_config.json")["alignment_heads"].items()) {
    const std::vector<Json> numbers = pair.items();
    // A distilled model may still list the heads of its teacher.
    if (numbers.size() == 2 && numbers[0].number() < static_cast<double>(layers))
      heads_.push_back({numbers[0].integer(0, layers - 1), numbers[1].integer(0, heads - 1)});
  }
  // Without a list, some heads from all over the upper layers serve.
  if (!heads_.empty()) return;
  for (Index i = layers / 2 * heads; i < layers * heads; i += ceil_div(layers * heads / 2, kMostHeads))
    heads_.push_back({i / heads, i % heads});
}

void Aligner::align(const Piece& piece, Tensor rows, std::span<Segment> segments, Watcher& watcher) {
  Spelling by_token;
  Spelling by_letter;
  std::vector<bool> has_space;  // Before each word.
  for (Segment& segment : segments) {
    estimate_word_times(segment);
    for (const Word& word : segment.words) {
      std::string text = audible_form(segment.text_of(word));
      std::string_view rest = text;
      has_space.push_back(!text.empty() && !is_unspaced(take_character(rest)));
      if (text.empty() || has_space.back()) text.insert(0, " ");
      by_token.add(tokenizer_.encode(text));
      Tokens letters;
      for (rest = text; !rest.empty();)
        std::ranges::copy(tokenizer_.encode(utf8_of(take_character(rest))), std::back_inserter(letters));
      by_letter.add(letters);
    }
  }
  const Index frames = piece.size() / kAlignedFrame;
  const Index words = std::ssize(by_token.first_of) - 1;
  if (words == 0 || std::ssize(by_letter.tokens) > frames) return;  // Nobody speaks so fast.

  if (rows.rows == 0) rows = engine_.hear(piece.samples, watcher);
  Reader reader(*this, rows, frames, segments[0].language, watcher);
  // A text that is too long for the decoder is read in parts, each after the tokens of some words before it.
  const auto attention_to = [&](const Spelling& spelling) {
    Matrix attention(std::ssize(spelling.tokens) + 1, frames);
    for (Index first = 0, end = 0; first < words; first = end) {
      std::span<const TokenId> before = by_token.of_words(0, first);
      before = before.last(std::min(std::ssize(before), reader.room() / 3));
      const Index room = reader.room() - std::ssize(before);
      for (end = first + 1; end < words && std::ssize(spelling.of_words(first, end + 1)) <= room;) ++end;
      const std::span<const TokenId> tokens = spelling.of_words(first, end);
      reader.read(before, tokens.first(std::min(std::ssize(tokens), room)), attention, spelling.first_of[first]);
    }
    normalize_columns(attention);
    return attention;
  };
  const Matrix of_words = scores_of_words(attention_to(by_token), by_token);
  const Matrix of_letters = attention_to(by_letter);

  // A space is no sound. The decoder looks for it where the word before is drawn out.
  has_space.push_back(has_space.back());
  std::vector<Letter> letters;
  for (Index word = 0; word < words; ++word) {
    const Index end = by_letter.first_of[word + 1];
    for (Index row = by_letter.first_of[word] + (has_space[word] ? 1 : 0); row < end + (has_space[word + 1] ? 1 : 0);
         ++row) {
      Letter& letter = letters.emplace_back(word, /*is_tail=*/row == end, std::vector<float>(frames));
      const float* neighbour = of_words.row(letter.is_tail ? std::min(word + 1, words - 1) : word);
      for (Index frame = 0; frame < frames; ++frame) {
        const float attention = of_letters.row(row)[std::min(frame + kLetterLag, frames - 1)];
        letter.scores[frame] = std::lerp(std::log(attention + kLeastAttention),
                                         std::max(of_words.row(word)[frame], neighbour[frame]), kTokenShare);
      }
    }
  }

  const auto spans = align_letters(letters, silence_in(piece, segments));
  for (auto span = spans.begin(); Segment& segment : segments) {
    for (Word& word : segment.words) {
      word.start = seconds_of(span->first * kAlignedFrame);
      word.end = seconds_of(span++->second * kAlignedFrame);
    }
    segment.start = segment.words.front().start;
    segment.end = segment.words.back().end;
  }
}

}  // namespace gloam
