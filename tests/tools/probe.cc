// Shows the Python tests what no command prints. Each line of stdin is a JSON request, and gets a line in answer:
//   {"tokenizer": FOLDER, "texts": [...]}  ->  [{"ids": [...], "decoded": "..."}, ...]
//   {"format": NAME, "messages": [...]}    ->  "the rendered prompt"
#include <fmt/ranges.h>

#include <iostream>

#include "base/json.h"
#include "text/chat_format.h"
#include "text/tokenizer.h"

namespace gloam {
namespace {

std::string tokenize(const Json& request) {
  const Tokenizer tokenizer = Tokenizer::read(request["tokenizer"].string());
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
    messages.push_back({message["role"].string(), message["content"].string()});
  }
  return json_string(chat_format_named(request["format"].string()).render(messages).spelling());
}

}  // namespace
}  // namespace gloam

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = gloam::Json::parse(line, "the request");
    std::cout << (request["tokenizer"] ? gloam::tokenize(request) : gloam::render(request)) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
