// Byte-level BPE, from Hugging Face's tokenizer.json or from a rank file.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/byte_pairs.h"
#include "text/pattern.h"

namespace gloam {

// Control tokens are the added tokens that are marked special or are spelled like a tag, such as <|user|> or
// <tool_call>, and GLM's /nothink. encode() never makes one, so no text from a user can pass for part of a prompt's
// frame.
class Tokenizer {
 public:
  explicit Tokenizer(const Json& document) : Tokenizer(document, document["model"]["merges"]) {}

  // For a document whose merges are kept elsewhere.
  Tokenizer(const Json& document, const Json& merges);

  // From the tokenizer.json of a model's folder.
  static Tokenizer read(const fs::path& folder);

  // From a folder with GLM-4's files: the ranks in tokenizer.model, and added tokens in tokenizer_config.json.
  static Tokenizer read_ranks(const fs::path& folder);

  Tokens encode(std::string_view text) const { return encode_with(added_words_, text); }

  // For a whole prompt, frame and all, from one author: here the spelling of a control token makes that token.
  Tokens encode_framed(std::string_view text) const;

  // The highest id plus one.
  Index size() const { return std::ssize(bytes_); }

  // The id of an added token.
  std::optional<TokenId> find(std::string_view spelling) const;
  TokenId require(std::string_view spelling) const;

  // The longest control token that the text starts with. Empty if there is none.
  std::string_view control_at(std::string_view text) const;

  // A token's bytes, which need not be whole characters. Special and unknown tokens have none.
  std::string_view bytes_of(TokenId token) const;

  std::string decode(std::span<const TokenId> tokens) const;

 private:
  explicit Tokenizer(BytePairs pairs);

  void read_normalizer(const Json& normalizer);
  void read_pre_tokenizer(const Json& pre_tokenizer);
  void read_added_token(const Json& token, TokenId id);
  void set_bytes(TokenId token, std::string bytes);
  Tokens encode_with(const std::vector<std::string>& words, std::string_view text) const;
  void encode_ordinary(std::string_view text, Tokens& tokens) const;

  bool nfc_ = false;
  bool byte_level_ = false;
  std::vector<Pattern> patterns_;  // Applied in turn.
  BytePairs pairs_;
  std::vector<std::string> bytes_;  // By id.
  std::map<std::string, TokenId, std::less<>> added_;
  std::array<std::vector<std::string>, 256> controls_;  // By their first bytes.
  std::vector<std::string> added_words_;                // The added tokens that are not control tokens, longest first.
};

}  // namespace gloam
