#include "text/grammar/token_masks.h"

#include "core/support.h"
#include "text/grammar/schema.h"

namespace gloam {
namespace {

TEST(TokenMasks, AMaskIsRightAtEveryDistanceFromABound) {
  std::vector<std::string> tokens = {"", "a", "a"};
  for (std::size_t length = 0; length < 40; ++length)
    tokens.insert(tokens.end(), {std::string(length + 2, 'a'), std::string(length, 'a') + '"'});
  const TokenTrie trie(tokens);
  Grammar grammar;
  const ToolJson schema = {{"type", "string"}, {"minLength", 50}, {"maxLength", 100}};
  Term place = grammar.after(SchemaCompiler(grammar, schema).document(), "\"");
  TokenMasks masks(std::move(grammar), trie);
  for (Index written = 0; written <= 100; ++written, place = masks.after(place, 1)) {
    std::vector<std::uint8_t> expected;
    for (const std::string& token : tokens) {
      const Index length = written + std::ranges::count(token, 'a');
      expected.push_back(!token.empty() && length <= 100 && (!token.ends_with('"') || length >= 50) ? 1 : 0);
    }
    ASSERT_THAT(masks.allowed(place), testing::ElementsAreArray(expected)) << written;
  }
}

}  // namespace
}  // namespace gloam
