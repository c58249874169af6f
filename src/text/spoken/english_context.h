// Patterns for the words around an abbreviation or a numeral, which decide how it is read.
#pragma once

#include <string>

namespace gloam::english {

// Words that have a capital only at the start of a sentence, in a title or in text that is all capitals.
inline const std::string kCommonWord =
    "(?i:the|an?(?![.])|i(?![.])|i[nfst]|he|she|we|you|they|the[ny]|the[rs]e|their|this|that|those|and|but|or|so|at|on|"
    "of|to|by|as|for|from|with|near|was|are|were|has|had|his|her|its|my|our|your|when|where|what|how|why|after|before|"
    R"(dear|hello|hi|thanks|yes|no|please|said|says)\b)";

// Any other word with a capital.
inline const std::string kName = "(?:(?!" + kCommonWord + R"()\p{Lu}[\p{L}']{0,30}+))";

// A full stop that ends an abbreviation stays only if it seems to end the sentence too.
inline const std::string kInnerStop = R"((?:\.(?! *+(?:$|\p{Lu})))?)";

}  // namespace gloam::english
