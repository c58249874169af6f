// Byte-pair encoding of one word.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/json.h"

namespace gloam {

class BytePairs {
 public:
  // From the "model" of a tokenizer.json, whose tokens are spelled in GPT-2's alphabet of 256 printable characters.
  BytePairs(const Json& model, const Json& merge_list);

  // From tiktoken's rank file, a line of "base64(bytes) rank" for each token. `name` is for errors.
  BytePairs(std::string_view ranks, std::string_view name);

  void encode(std::string_view word, Tokens& tokens) const;

  // Each token's bytes and id.
  const std::unordered_map<std::string, TokenId>& vocabulary() const { return ids_; }

 private:
  struct Merge {
    int rank;
    TokenId result;
  };

  void find_bytes();

  static std::uint64_t key_of(TokenId left, TokenId right) {
    return (std::uint64_t(left) << 32) | std::uint32_t(right);
  }

  std::unordered_map<std::string, TokenId> ids_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::array<TokenId, 256> byte_ids_{};  // -1 for a byte that the vocabulary lacks.
  bool whole_words_first_;
};

}  // namespace gloam
