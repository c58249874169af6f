#include "text/tokenizer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGlmPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr Index kMaxRankBytes = 50'000'000;
constexpr std::size_t kMaxSteps = 16;
constexpr std::string_view kUnsupported = "is not supported: gloam reads byte-level BPE tokenizers";

Json checked_model(const Json& model) {
  if (model["type"].string_or("BPE") != "BPE")
    model["type"].reject(fmt::format("{:?} {}", model["type"].string(), kUnsupported));
  if (model["byte_fallback"].boolean_or(false))
    model["byte_fallback"].reject(fmt::format("(SentencePiece) {}", kUnsupported));
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].string_or("").empty()) model[key].reject(kUnsupported);
  }
  return model;
}

// The members of a "Sequence", or else the one step itself.
std::vector<Json> steps_of(const Json& stage, const char* members) {
  if (!stage) return {};
  std::vector<Json> steps = stage["type"].string() == "Sequence" ? stage[members].items() : std::vector{stage};
  if (steps.size() > kMaxSteps) stage.reject(fmt::format("has more than {} steps", kMaxSteps));
  return steps;
}

}  // namespace

Tokenizer::Tokenizer(BytePairs pairs) : pairs_(std::move(pairs)) {
  for (const auto& [bytes, id] : pairs_.vocabulary()) set_bytes(id, bytes);
}

Tokenizer::Tokenizer(const Json& document, const Json& merges)
    : Tokenizer(BytePairs(checked_model(document["model"]), merges)) {
  for (const Json& step : steps_of(document["normalizer"], "normalizers")) read_normalizer(step);
  for (const Json& step : steps_of(document["pre_tokenizer"], "pretokenizers")) read_pre_tokenizer(step);
  if (!byte_level_) document["pre_tokenizer"].reject(fmt::format("without ByteLevel {}", kUnsupported));
  for (const Json& token : document["added_tokens"].items()) read_added_token(token, token["id"].token());
  std::ranges::sort(added_words_, std::greater(), &std::string::size);
}

Tokenizer Tokenizer::read(const fs::path& folder) {
  const fs::path path = folder / "tokenizer.json";
  if (!fs::exists(path)) fail("{} is missing; copy it from the model's repository", path.string());
  return Tokenizer(Json::read(path));
}

Tokenizer Tokenizer::read_ranks(const fs::path& folder) {
  const fs::path ranks = folder / "tokenizer.model";
  Tokenizer tokenizer(BytePairs(read_file(ranks, kMaxRankBytes), ranks.string()));
  tokenizer.patterns_.emplace_back(kGlmPattern);
  Json::read(folder / "tokenizer_config.json")["added_tokens_decoder"].for_each_member(
      [&](const std::string& key, const Json& token) {
        TokenId id = -1;
        std::from_chars(key.data(), key.data() + key.size(), id);
        if (id < 0 || id > kMaxTokenId) token.reject("is not under an id");
        tokenizer.read_added_token(token, id);
      });
  std::ranges::sort(tokenizer.added_words_, std::greater(), &std::string::size);
  return tokenizer;
}

void Tokenizer::read_normalizer(const Json& normalizer) {
  const std::string type = normalizer["type"].string();
  if (type != "NFC") normalizer.reject(fmt::format("{:?} {}", type, kUnsupported));
  nfc_ = true;
}

void Tokenizer::read_pre_tokenizer(const Json& pre_tokenizer) {
  const std::string type = pre_tokenizer["type"].string();
  // After ByteLevel, a step would see the text respelled in the byte alphabet.
  if (byte_level_) pre_tokenizer.reject(fmt::format("{:?} after ByteLevel is not supported", type));
  if (type == "ByteLevel") {
    byte_level_ = true;
    if (pre_tokenizer["add_prefix_space"].boolean_or(false))
      pre_tokenizer["add_prefix_space"].reject("is not supported");
    if (pre_tokenizer["use_regex"].boolean_or(true)) patterns_.emplace_back(kGpt2Pattern);
  } else if (type == "Digits") {
    patterns_.emplace_back(pre_tokenizer["individual_digits"].boolean_or(false) ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Split" && pre_tokenizer["behavior"].string() == "Isolated") {
    patterns_.emplace_back(pre_tokenizer["pattern"]["Regex"].string());
  } else {
    pre_tokenizer.reject(fmt::format("{:?} with these settings {}", type, kUnsupported));
  }
}

void Tokenizer::read_added_token(const Json& token, TokenId id) {
  const std::string spelling = token["content"].string();
  const bool special = token["special"].boolean_or(false);
  added_[spelling] = id;
  set_bytes(id, special ? "" : spelling);
  if (spelling.empty()) return;
  if (special || (spelling.starts_with('<') && spelling.ends_with('>')) || spelling == "/nothink")
    return controls_.at(static_cast<unsigned char>(spelling[0])).push_back(spelling);
  for (const char* key : {"single_word", "lstrip", "rstrip"}) {
    if (token[key].boolean_or(false)) token[key].reject("is not supported");
  }
  added_words_.push_back(spelling);
}

void Tokenizer::set_bytes(TokenId token, std::string bytes) {
  if (token >= std::ssize(bytes_)) bytes_.resize(token + 1);
  bytes_[token] = std::move(bytes);
}

Tokens Tokenizer::encode_framed(std::string_view text) const {
  std::vector<std::string> words;
  for (const auto& [spelling, id] : added_) {
    if (!spelling.empty() && text.find(spelling) != std::string_view::npos) words.push_back(spelling);
  }
  std::ranges::sort(words, std::greater(), &std::string::size);
  return encode_with(words, text);
}

Tokens Tokenizer::encode_with(const std::vector<std::string>& words, std::string_view text) const {
  expect_utf8(text, "the text");
  Tokens tokens;
  for (std::size_t at = 0; at < text.size() && !words.empty();) {
    const auto word = std::ranges::find_if(words, [&](const std::string& w) { return text.substr(at).starts_with(w); });
    if (word == words.end()) {
      ++at;
      continue;
    }
    encode_ordinary(text.substr(0, at), tokens);
    tokens.push_back(added_.at(*word));
    text.remove_prefix(at + word->size());
    at = 0;
  }
  encode_ordinary(text, tokens);
  return tokens;
}

void Tokenizer::encode_ordinary(std::string_view text, Tokens& tokens) const {
  if (text.empty()) return;
  const std::string normal = nfc_ ? to_nfc(text) : std::string(text);
  std::vector<std::string_view> words = {normal};
  for (const Pattern& pattern : patterns_) {
    std::vector<std::string_view> finer;
    for (const std::string_view word : words) pattern.split(word, finer);
    words = std::move(finer);
  }
  for (const std::string_view word : words) pairs_.encode(word, tokens);
}

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  const auto found = added_.find(spelling);
  return found == added_.end() ? std::nullopt : std::optional(found->second);
}

TokenId Tokenizer::require(std::string_view spelling) const {
  if (const auto token = find(spelling)) return *token;
  fail("the tokenizer lacks the token {}, which this model's prompt needs; use the model's own tokenizer", spelling);
}

std::string_view Tokenizer::control_at(std::string_view text) const {
  std::string_view longest;
  for (const std::string& control : controls_.at(text.empty() ? 0 : static_cast<unsigned char>(text[0]))) {
    if (control.size() > longest.size() && text.starts_with(control)) longest = control;
  }
  return longest;
}

std::string_view Tokenizer::bytes_of(TokenId token) const {
  return token >= 0 && token < std::ssize(bytes_) ? bytes_[token] : std::string_view();
}

std::string Tokenizer::decode(std::span<const TokenId> tokens) const {
  std::string bytes;
  for (const TokenId token : tokens) bytes += bytes_of(token);
  return repair_utf8(bytes);
}

}  // namespace gloam
