#include "targets.h"

#include <fcntl.h>
#include <zip.h>

#include <cstdlib>

#include "runtime/loaded_model.h"
#include "runtime/package/package.h"
#include "tasks/model_tokenizer.h"
#include "text/base64.h"
#include "text/chat/chat_format.h"
#include "text/chat/named_templates.h"
#include "text/chat/reply_grammar.h"
#include "text/spoken/pieces.h"
#include "text/tools.h"
#include "weights/safetensors.h"
#include "weights/torch/pickle.h"
#include "weights/torch/torch_file.h"

namespace gloam::fuzz {
namespace {

constexpr std::size_t kDataBytes = 4096;  // What lies behind a header that comes alone.
constexpr std::string_view kText = "It's 12345 o'clock,\r\n  <|user|> w1 cafe\u0301 黄昏 \U0001F307!";

void require(bool holds) {
  if (!holds) std::abort();
}

template <class Work>
void tolerating_errors(const Work& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

fs::path saved(const fs::path& path, std::string_view bytes) {
  File(path, O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
  return path;
}

void read_last_row(const Weight& weight) {
  if (weight.rows == 0 || weight.columns > Index{1} << 20) return;
  std::vector<float> row(weight.columns);
  weight.read(weight.rows - 1, row);
  if (weight.grouping) weight.read_codes(weight.rows - 1, 1);
}

// A model asks for tensors by the names and shapes that its config gives, which are never empty.
void read_weights(const Checkpoint& checkpoint) {
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (tensor.shape.empty() || tensor.count == 0) continue;
    tolerating_errors([&] { read_last_row(checkpoint.weight(name, tensor.shape)); });
  }
  tolerating_errors([&] { read_last_row(checkpoint.weight("a.weight", {4, 64})); });
}

void use(const Tokenizer& tokenizer) {
  tokenizer.decode(tokenizer.encode(kText));
  tokenizer.decode(tokenizer.encode_framed(kText));
}

void plan(const OpenModel& model) {
  const RuntimeOptions options{.threads = 1};
  const Device device(options, /*for_package=*/false);
  const MemoryPlan memory(model, device.backend(), options);
  for (const Precision precision : {Precision::kInt4, Precision::kF32}) memory.at(precision).least_bytes(8);
}

void safetensors(std::string_view input, const fs::path& folder) {
  const Index length = std::ssize(input);
  const std::string whole = input.starts_with("{\"") ? fmt::format("{}{}{}", bytes_of(std::span(&length, 1)), input,
                                                                   std::string(kDataBytes, '\x3c'))
                                                     : std::string(input);
  const fs::path path = saved(folder / kWeightsFile, whole);
  read_weights(Checkpoint(path, read_safetensors(path), ""));
}

// Zeros follow the input, so that it need hold only a header.
void gguf(std::string_view input, const fs::path& folder) {
  const fs::path path = saved(folder / "model.gguf", input);
  fs::resize_file(path, input.size() + (1 << 20));
  const OpenModel model(path);
  plan(model);
  read_weights(*model.checkpoint());
  use(read_tokenizer(model));
}

void pickle(std::string_view input, const fs::path& folder) {
  read_pickled_tensors(input);
  const fs::path path = folder / "model.pt";
  const std::string storage(kDataBytes, '\x3c');
  zip_t* zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : {std::pair("m/data.pkl", input), {"m/data/0", storage}, {"m/data/1", storage}})
    zip_set_file_compression(zip, zip_file_add(zip, name, zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0),
                             ZIP_CM_STORE, 0);
  require(zip_close(zip) == 0);
  read_weights(read_torch_file(path));
}

// tokenizer.json; or else more lines for a rank file, a zero byte, and its tokenizer_config.json.
void tokenizer(std::string_view input, const fs::path& folder) {
  const std::size_t zero = input.find('\0');
  if (zero == std::string_view::npos) return use(Tokenizer(Json::parse(input, "tokenizer.json")));
  std::string ranks;
  for (int byte = 0; byte < 256; ++byte)
    ranks += fmt::format("{} {}\n", to_base64(std::string(1, static_cast<char>(byte))), byte);
  saved(folder / "tokenizer.model", ranks.append(input.substr(0, zero)));
  saved(folder / "tokenizer_config.json", input.substr(zero + 1));
  use(Tokenizer::read_ranks(folder));
}

void config(std::string_view input, const fs::path& /*folder*/) { plan(OpenModel(Json::parse(input, "config.json"))); }

// A text that holds "context_length" is a genai_config.json, and any other an inference_metadata.yaml.
void package(std::string_view input, const fs::path& folder) {
  const bool is_genai = input.find("context_length") != std::string_view::npos;
  fs::remove(folder / (is_genai ? kMetadataFile : kGenaiConfigFile));
  saved(folder / (is_genai ? kGenaiConfigFile : kMetadataFile), input);
  Package(folder).facts();
}

// The bytes 1 to 8 stand for the tags. Text comes `step` bytes at a time.
Message parse_reply(const ReplySyntax& syntax, const ReplyShape& shape, std::string_view reply, std::size_t step) {
  ReplyParser parser(syntax, shape, {});
  while (!reply.empty()) {
    const std::size_t length = std::min({reply.find_first_of("\1\2\3\4\5\6\7\10"), reply.size(), step});
    length == 0 ? parser.add_tag(reply[0] - 1) : parser.add_text(reply.substr(0, length));
    reply.remove_prefix(std::max<std::size_t>(length, 1));
  }
  parser.finish();
  return parser.message();
}

// The tools, a zero byte, and a reply; or the tools alone.
void tool_calls(std::string_view input, const fs::path& /*folder*/) {
  static const ChatFormat kGlm(template_named("glm-5.2").source, {});
  const std::string tools(input.substr(0, input.find('\0')));
  const std::string_view reply = tools.size() < input.size() ? input.substr(tools.size() + 1) : "\2\3f\5a\6\0077\10\4";
  const ReplyShape shape{
      .reasoning = static_cast<ReplyShape::Reasoning>(reply.size() % 3), .may_call = true, .tools = tools};
  for (const CallSyntax& calls : call_syntaxes()) {
    std::array<bool, kReplyTags.size()> has_token{};
    has_token.fill(reply.size() % 2 == 0);
    const ReplySyntax syntax(calls, /*reasons=*/true, has_token);
    const Message whole = parse_reply(syntax, shape, reply, reply.size());
    const Message split = parse_reply(syntax, shape, reply, 1);
    require(whole.content == split.content && whole.reasoning == split.reasoning &&
            whole.tool_calls == split.tool_calls);
    kGlm.render({&whole, 1}, {.tools = tools});
  }
}

void chat_template(std::string_view input, const fs::path& /*folder*/) {
  const ChatFormat format(input, {"<s>", "</s>"});
  const std::array messages = {Message{"user", std::string(kText)},
                               Message{"assistant", "", "Hm", {{"f", R"({"a": [1.5]})"}}}, Message{"tool", "1"}};
  format.render(messages, {.tools = R"([{"name": "f"}])", .effort = Effort::kLow});
}

// A schema, both as an answer's and as a tool's. Whatever a grammar allows so far, it must be able to go on or to end.
void schema(std::string_view input, const fs::path& /*folder*/) {
  const ToolJson tool = {{"name", "f"}, {"parameters", parse_tool_json(input, "the schema")}};
  const ReplySyntax syntax(call_syntaxes()[input.size() % call_syntaxes().size()], /*reasons=*/false, {});
  Grammar grammar;
  Watcher nobody;
  const ReplyRules rules{.schema = std::string(input), .schema_is_strict = false};
  Term place = reply_grammar(grammar, syntax, {.may_call = true, .tools = "[" + tool.dump() + "]"}, rules, nobody)
                   .value_or(Term::kNothing);
  for (std::size_t step = 0; step < 300; ++step) {
    std::vector<Term> ways;
    for (int byte = 0; byte < 256; ++byte) {
      if (const Term next = grammar.after(place, static_cast<std::uint8_t>(byte)); next != Term::kNothing)
        ways.push_back(next);
    }
    if (ways.empty()) return require(grammar.can_end(place));
    place = ways[(step * 31 + static_cast<unsigned char>(input[step % input.size()])) % ways.size()];
  }
}

void normaliser(std::string_view input, const fs::path& /*folder*/) {
  Watcher nobody;
  for (const std::string& piece : spoken_pieces(input, nobody)) require(!piece.empty() && repair_utf8(piece) == piece);
  spoken_words(input);
}

}  // namespace

const std::map<std::string_view, Target>& targets() {
  static const std::map<std::string_view, Target> kTargets = {{"safetensors", safetensors},
                                                              {"gguf", gguf},
                                                              {"pickle", pickle},
                                                              {"tokenizer", tokenizer},
                                                              {"config", config},
                                                              {"package", package},
                                                              {"tool_calls", tool_calls},
                                                              {"normaliser", normaliser},
                                                              {"chat_template", chat_template},
                                                              {"schema", schema}};
  return kTargets;
}

}  // namespace gloam::fuzz
