// Shows the Python tests what no command prints. Each line of stdin is a JSON request, and gets a line in answer:
//   {"tokenizer": FOLDER, "texts": [...]}  ->  [{"ids": [...], "decoded": "..."}, ...]; "ranks" for a rank file
//   {"format": NAME, "messages": [...]}    ->  "the rendered prompt", or its ids if there is a "tokenizer"
#include <fmt/ranges.h>

#include <iostream>

#include "base/json.h"
#include "tasks/model_tokenizer.h"
#include "text/chat_format.h"

namespace gloam {
namespace {

std::string tokenize(const Json& request) {
  const fs::path path = request["tokenizer"].string();
  const Tokenizer tokenizer = request["ranks"]         ? Tokenizer::read_ranks(path)
                              : fs::is_directory(path) ? Tokenizer::read(path)
                                                       : read_tokenizer(OpenModel(path));
  std::vector<std::string> results;
  for (const Json& text : request["texts"].items()) {
    const Tokens ids = tokenizer.encode(text.string());
    results.push_back(fmt::format(R"({{"ids":{},"decoded":{}}})", ids, json_string(tokenizer.decode(ids))));
  }
  return fmt::format("[{}]", fmt::join(results, ","));
}

std::string render(const Json& request) {
  std::vector<Message> messages;
  for (const Json& message : request["messages"].items()) {
    Message& added = messages.emplace_back(message["role"].string(), message["content"].string());
    if (message["reasoning_content"]) added.reasoning = message["reasoning_content"].string();
    for (const Json& call : message["tool_calls"].items())
      added.tool_calls.push_back({call["name"].string(), call["arguments"].string()});
  }
  ChatSettings settings{.tools = request["tools"].string_or("")};
  if (request["effort"]) settings.effort = static_cast<Effort>(request["effort"].integer(0, 3));
  if (request["keeps_reasoning"]) settings.keeps_reasoning = request["keeps_reasoning"].boolean();
  const Prompt prompt = chat_format_named(request["format"].string()).render(messages, settings);
  if (!request["tokenizer"]) return json_string(prompt.spelling());
  return fmt::format("{}", prompt.encode(read_tokenizer(OpenModel(fs::path(request["tokenizer"].string())))));
}

}  // namespace
}  // namespace gloam

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = gloam::Json::parse(line, "the request");
    std::cout << (request["texts"] ? gloam::tokenize(request) : gloam::render(request)) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
