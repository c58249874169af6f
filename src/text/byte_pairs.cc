#include "text/byte_pairs.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <sstream>

#include "base/error.h"
#include "text/base64.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::size_t kMaxTokenBytes = 1024;

// The alphabet keeps each printable Latin-1 byte as itself, and numbers the other 68 from U+0100 on.
constexpr auto kByteOfLetter = [] {
  std::array<int, 256 + 68> bytes{};
  int next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[byte] = printable ? byte : -1;
    if (!printable) bytes[next++] = byte;
  }
  return bytes;
}();

// A spelling outside the alphabet belongs to an added token, and stands for itself.
std::string bytes_spelled_by(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const std::int32_t letter = take_character(rest);
    if (letter < 0 || letter >= std::ssize(kByteOfLetter) || kByteOfLetter[letter] < 0) return std::string(spelling);
    bytes += static_cast<char>(kByteOfLetter[letter]);
  }
  return bytes;
}

// Older files write a merge as "a b", and newer ones as ["a", "b"].
std::array<std::string, 2> parts_of(const Json& merge) {
  if (merge.is_string()) {
    const std::string text = merge.string();
    if (const std::size_t space = text.find(' '); space != std::string::npos)
      return {text.substr(0, space), text.substr(space + 1)};
  } else if (const std::vector<Json> parts = merge.items(); parts.size() == 2) {
    return {parts[0].string(), parts[1].string()};
  }
  merge.reject("should be a pair of tokens");
}

}  // namespace

BytePairs::BytePairs(const Json& model, const Json& merge_list)
    : whole_words_first_(model["ignore_merges"].boolean_or(false)) {
  const std::vector<Json> merges = merge_list.items();
  ids_.reserve(merges.size() + byte_ids_.size());  // Any longer token is made by a merge.
  model["vocab"].for_each_member(
      [&](const std::string& spelling, const Json& id) { ids_.emplace(bytes_spelled_by(spelling), id.token()); });
  find_bytes();
  merges_.reserve(merges.size());
  for (int rank = 0; rank < std::ssize(merges); ++rank) {
    const auto id_of = [&](const std::string& bytes) {
      const auto found = ids_.find(bytes);
      if (found == ids_.end())
        merges[rank].reject(fmt::format("needs the token {:?}, which the vocabulary lacks", bytes));
      return found->second;
    };
    const auto parts = parts_of(merges[rank]);
    const std::string left = bytes_spelled_by(parts[0]);
    const std::string right = bytes_spelled_by(parts[1]);
    merges_[key_of(id_of(left), id_of(right))] = {rank, id_of(left + right)};
  }
}

// Any two tokens that spell a third may merge, and its rank is its id.
BytePairs::BytePairs(std::string_view ranks, std::string_view name) : whole_words_first_(true) {
  std::istringstream words{std::string(ranks)};
  for (std::string spelling; words >> spelling;) {
    TokenId rank = -1;
    const std::optional<std::string> bytes = from_base64(spelling);
    if (!bytes || bytes->size() > kMaxTokenBytes || !(words >> rank) || rank < 0 || rank > kMaxTokenId)
      fail("{} is damaged at token {}: each line should be base64 and a rank. Download it again", name,
           ids_.size() + 1);
    ids_.emplace(*bytes, rank);
  }
  find_bytes();
  if (std::ranges::count(byte_ids_, -1) > 0)
    fail("{} is cut short: it lacks some single bytes. Download it again", name);
  for (const auto& [bytes, id] : ids_) {
    for (std::size_t cut = 1; cut < bytes.size(); ++cut) {
      const auto left = ids_.find(bytes.substr(0, cut));
      const auto right = left != ids_.end() ? ids_.find(bytes.substr(cut)) : left;
      if (right != ids_.end()) merges_[key_of(left->second, right->second)] = {id, id};
    }
  }
}

void BytePairs::find_bytes() {
  for (int byte = 0; byte < 256; ++byte) {
    const auto found = ids_.find(std::string(1, static_cast<char>(byte)));
    byte_ids_[byte] = found == ids_.end() ? -1 : found->second;
  }
}

void BytePairs::encode(std::string_view word, Tokens& tokens) const {
  if (whole_words_first_) {
    if (const auto found = ids_.find(std::string(word)); found != ids_.end()) return tokens.push_back(found->second);
  }
  // A linked list and a queue of candidate merges keep even a very long word at n log n.
  struct Symbol {
    TokenId id;  // -1 once merged into the symbol before it.
    Index previous;
    Index next;
  };
  std::vector<Symbol> symbols;
  for (const unsigned char byte : word) {
    if (byte_ids_[byte] >= 0) symbols.push_back({byte_ids_[byte], std::ssize(symbols) - 1, std::ssize(symbols) + 1});
  }
  const auto merge_at = [&](Index left) -> const Merge* {
    if (left < 0 || symbols[left].id < 0 || symbols[left].next == std::ssize(symbols)) return nullptr;
    const auto found = merges_.find(key_of(symbols[left].id, symbols[symbols[left].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  };
  using Candidate = std::pair<int, Index>;  // The lowest rank goes first, and then the leftmost.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](Index left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };
  for (Index left = 0; left < std::ssize(symbols); ++left) consider(left);

  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // A neighbour merged first.
    Symbol& right = symbols[symbols[left].next];
    symbols[left].id = merge->result;
    symbols[left].next = right.next;
    if (right.next < std::ssize(symbols)) symbols[right.next].previous = left;
    right.id = -1;
    consider(symbols[left].previous);
    consider(left);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id >= 0) tokens.push_back(symbol.id);
  }
}

}  // namespace gloam
