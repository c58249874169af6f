// Shows the Python tests what no command prints. Each line of stdin is a JSON request, and gets a line in answer:
//   {"tokenizer": FOLDER, "texts": [...]}  ->  [{"ids": [...], "decoded": "..."}, ...]; "ranks" for a rank file
//   {"format": NAME, "messages": [...]}    ->  "the rendered prompt", or its ids if there is a "tokenizer"
//   {"template": SOURCE, "variables": JSON}  ->  {"text": "..."}, or {"error": "..."}
//   {"schema": JSON, "documents": [...]}   ->  {"accepted": [true, ...], "unheld": [...]}
#include <fmt/ranges.h>

#include <iostream>

#include "base/json.h"
#include "tasks/model_tokenizer.h"
#include "text/chat/chat_format.h"
#include "text/chat/named_templates.h"
#include "text/grammar/schema.h"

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
  const std::string source =
      request["source"] ? request["source"].string() : template_named(request["format"].string()).source;
  const jinja::Text prompt = ChatFormat(source, {}).render(messages, settings);
  if (!request["tokenizer"]) return json_string(jinja::bytes_in(prompt));
  return fmt::format("{}", encode_prompt(prompt, read_tokenizer(OpenModel(fs::path(request["tokenizer"].string())))));
}

std::string run_template(const Json& request) try {
  jinja::Variables variables;
  const ToolJson given = ToolJson::parse(request["variables"].string());
  for (const auto& [name, value] : given.items()) variables[name] = jinja::Value::of_json(value);
  return ToolJson{{"text", jinja::bytes_in(jinja::Template(request["template"].string()).render(variables, 0))}}.dump();
} catch (const jinja::TemplateError& error) {
  return fmt::format(R"({{"error":{}}})", json_string(error.what()));
}

std::string match_documents(const Json& request) {
  Grammar grammar;
  const ToolJson schema = ToolJson::parse(request["schema"].string());
  SchemaCompiler compiler(grammar, schema);
  const Term start = compiler.document();
  std::vector<bool> accepted;
  for (const Json& document : request["documents"].items())
    accepted.push_back(grammar.can_end(grammar.after(start, document.string())));
  return ToolJson{{"accepted", accepted}, {"unheld", compiler.unheld()}}.dump();
}

std::string answer(const Json& request) {
  if (request["texts"]) return tokenize(request);
  if (request["template"]) return run_template(request);
  return request["schema"] ? match_documents(request) : render(request);
}

}  // namespace
}  // namespace gloam

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = gloam::Json::parse(line, "the request");
    std::cout << gloam::answer(request) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
