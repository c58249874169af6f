#include "tasks/chat/forced_call.h"

#include <algorithm>

#include "text/reply_parser.h"

namespace gloam {

ForcedCall::ForcedCall(const Tokenizer& tokenizer, const std::vector<std::string>& names, bool starts_in_reasoning)
    : tokenizer_(&tokenizer), place_(starts_in_reasoning ? Place::kReasoning : Place::kBefore) {
  for (const std::string& name : names) names_.push_back(tokenizer.encode(name));
}

Tokens ForcedCall::choices() const {
  const auto tag = [&](std::string_view spelling) { return tokenizer_->require(spelling); };
  if (place_ == Place::kReasoning) return {tag("</think>")};
  if (place_ == Place::kBefore) return {tag("<tool_call>")};
  if (place_ == Place::kKey) return {tag("</arg_key>")};
  if (place_ == Place::kAfterKey) return {tag("<arg_value>")};
  if (place_ == Place::kValue) return {tag("</arg_value>")};
  Tokens tokens;
  for (const Tokens& name : names_) {
    if (!name.empty()) tokens.push_back(name.front());
  }
  if (tokens.size() < names_.size()) tokens.insert(tokens.end(), {tag("<arg_key>"), tag("</tool_call>")});
  return tokens;
}

void ForcedCall::process_logits(Logits& logits, const Tokens& ends) const {
  if (place_ == Place::kDone) return;
  const Tokens wanted = choices();
  if (place_ != Place::kReasoning && place_ != Place::kKey && place_ != Place::kValue) return logits.allow_only(wanted);
  Tokens unwanted = ends;
  for (const std::string_view tag : kReplyTags) unwanted.push_back(tokenizer_->require(tag));
  for (const TokenId token : unwanted) {
    if (std::ranges::count(wanted, token) == 0) logits.forbid(token);
  }
}

void ForcedCall::take(TokenId token) {
  if (place_ == Place::kDone || std::ranges::count(choices(), token) == 0) return;
  if (token == tokenizer_->require("</tool_call>")) {
    place_ = Place::kDone;
  } else if (token == tokenizer_->require("<arg_key>")) {
    place_ = Place::kKey;
    names_ = {{}};
  } else if (place_ == Place::kName) {
    std::erase_if(names_, [&](const Tokens& name) { return name.empty() || name.front() != token; });
    for (Tokens& name : names_) name.erase(name.begin());
  } else {
    place_ = static_cast<Place>(static_cast<int>(place_) + 1);
  }
}

}  // namespace gloam
