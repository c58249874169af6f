#include "server/realtime/response.h"

#include <sstream>

#include "audio/voice_spectra.h"
#include "text/base64.h"
#include "text/spoken/clauses.h"

namespace gloam::server {
namespace {

constexpr std::size_t kMostDeltaSamples = kSpeechRate / 2;

ToolJson counts_of(const Usage& usage) {
  return {{"total_tokens", usage.prompt_tokens + usage.answer_tokens},
          {"input_tokens", usage.prompt_tokens},
          {"output_tokens", usage.answer_tokens},
          {"input_token_details",
           {{"text_tokens", usage.prompt_tokens}, {"audio_tokens", 0}, {"cached_tokens", usage.cached_tokens}}},
          {"output_token_details", {{"text_tokens", usage.answer_tokens}, {"audio_tokens", 0}}}};
}

// Carries an answer from the worker's thread to the session's, as lines of JSON.
class LineWriter : public ReplyWriter {
 public:
  explicit LineWriter(Channel& channel) : channel_(channel) {}

  AnswerSink sink(Index /*choice*/) override {
    return {
        {.on_content = [this](std::string_view text) { send({{"text", text}}); },
         .on_tool_call = [this](const ToolCall& call) { send({{"name", call.name}, {"arguments", call.arguments}}); }}};
  }
  void end_choice(Index /*choice*/, const Ending& ending) override { is_whole_ = ending.is_whole; }
  void finish(const Usage& usage) override { send({{"is_whole", is_whole_}, {"usage", counts_of(usage)}}); }
  void keep_alive() override {}
  std::string failure_event(const ApiError& /*error*/) override { return ""; }

 private:
  void send(const ToolJson& line) { channel_.send(json_text(line) + "\n"); }

  Channel& channel_;
  bool is_whole_ = false;
};

// The first stretch that is worth a run of the voice: a clause at the start, for speed, and whole sentences after that.
std::size_t next_stretch(std::string_view text, bool is_first, bool is_all) {
  const std::size_t finished = is_all ? text.size() : finished_length(text, is_first);
  std::size_t length = 0;
  for (const Clause& clause : clauses_of(text.substr(0, finished))) {
    length += clause.text.size();
    if ((is_first || clause.ends_sentence) && has_words(text.substr(0, length))) break;
  }
  return length;
}

}  // namespace

RealtimeResponse::RealtimeResponse(Services& services, SessionSettings settings, Items& conversation,
                                   ResponseScope scope, Emit emit)
    : services_(services),
      settings_(std::move(settings)),
      conversation_(conversation),
      scope_(std::move(scope)),
      emit_(std::move(emit)),
      converter_(kSpeechRate, settings_.output.rate) {
  emit_("response.created", {{"response", shown("in_progress")}});
}

bool RealtimeResponse::advance() try {
  if (!std::exchange(has_asked_, true)) ask_model();
  read_model();
  speak();
  if (writing_ || speaking_ || !unspoken_.empty()) return true;
  ending_["is_whole"] == true ? finish("completed", {}) : finish("incomplete", {{"reason", "max_output_tokens"}});
  return false;
} catch (const std::exception&) {
  const ToolJson error = ToolJson::parse(current_failure().json());
  emit_("error", {{"error", error}});
  finish("failed", {{"error", error}});
  return false;
}

void RealtimeResponse::ask_model() {
  ChatService& chat = services_.chat();
  const JobHandle& handle = writing_.emplace(chat.worker());
  Items& prompt = scope_.input ? *scope_.input : conversation_;
  chat.submit(handle, {.request = prompt.assemble(settings_.instructions, settings_.chat, chat.served(handle)),
                       .writer = std::make_shared<LineWriter>(handle.channel())});
}

void RealtimeResponse::read_model() {
  if (!writing_) return;
  const Channel::Update update = writing_->receive();
  std::istringstream lines(update.bytes);
  for (std::string text; std::getline(lines, text);) {
    ToolJson line = ToolJson::parse(text);
    if (line.contains("text")) {
      settings_.speaks ? void(unspoken_ += line["text"].get<std::string>()) : add_text(line["text"]);
    } else if (line.contains("name")) {
      calls_.push_back(
          {.type = "function_call", .text = line["arguments"], .call_id = new_id("call_"), .name = line["name"]});
    } else {
      ending_ = std::move(line);
    }
  }
  if (update.closed) writing_.reset();
}

void RealtimeResponse::speak() {
  if (speaking_ && message_) {
    const Channel::Update update = speaking_->receive();
    const std::vector<float> sound = from_pcm(update.bytes);
    for (std::span rest(sound); !rest.empty();) {
      const std::span<const float> part = rest.first(std::min(rest.size(), kMostDeltaSamples));
      emit_of_message("response.output_audio.delta",
                      {{"delta", to_base64(to_pcm(converter_.add(part), settings_.output.coding))}});
      rest = rest.subspan(part.size());
    }
    samples_sent_ += std::ssize(sound);
    message_->borders.back().milliseconds = samples_sent_ * 1000 / kSpeechRate;
    if (!update.closed) return;
    speaking_.reset();
  }
  const std::size_t length = next_stretch(unspoken_, /*is_first=*/samples_sent_ == 0, /*is_all=*/!writing_);
  if (length == 0) return;
  const std::string stretch = unspoken_.substr(0, length);
  unspoken_.erase(0, length);
  add_text(stretch);
  try {
    speaking_ = services_.tts().begin(stretch, settings_.voice, settings_.speech);
  } catch (const UsageError&) {
    return;  // It has nothing to say, as a line of markup has not.
  }
}

void RealtimeResponse::add_text(const std::string& text) {
  if (!message_) {
    message_ = std::make_unique<Item>(Item{.status = "in_progress", .role = "assistant", .is_sound = settings_.speaks});
    begin_item(*message_);
    emit_of_message(
        "response.content_part.added",
        {{"part", {{"type", settings_.speaks ? "audio" : "text"}, {settings_.speaks ? "transcript" : "text", ""}}}});
  }
  message_->text += text;
  if (settings_.speaks) message_->borders.push_back({message_->text.size(), samples_sent_ * 1000 / kSpeechRate});
  emit_of_message(settings_.speaks ? "response.output_audio_transcript.delta" : "response.output_text.delta",
                  {{"delta", text}});
}

void RealtimeResponse::emit_of_message(const std::string& type, ToolJson fields) {
  fields.update(
      {{"response_id", id_}, {"item_id", message_ ? message_->id : ""}, {"output_index", 0}, {"content_index", 0}});
  emit_(type, std::move(fields));
}

void RealtimeResponse::begin_item(const Item& item) {
  ToolJson empty = item.shown();
  item.type == "message" ? empty["content"] = ToolJson::array() : empty["arguments"] = "";
  empty["status"] = "in_progress";
  emit_("response.output_item.added", {{"response_id", id_}, {"output_index", output_.size()}, {"item", empty}});
  if (scope_.joins) emit_("conversation.item.added", {{"previous_item_id", conversation_.add(item)}, {"item", empty}});
}

void RealtimeResponse::end_item(const Item& item) {
  if (Item* kept = conversation_.find(item.id)) *kept = item;
  if (scope_.joins)
    emit_("conversation.item.done", {{"previous_item_id", conversation_.id_before(item.id)}, {"item", item.shown()}});
  emit_("response.output_item.done", {{"response_id", id_}, {"output_index", output_.size()}, {"item", item.shown()}});
  output_.push_back(item.shown());
}

void RealtimeResponse::finish(const std::string& status, ToolJson details) {
  const bool was_stopped = status == "cancelled" || status == "failed";
  if (message_) {
    // Text whose sound has not begun was never heard.
    if (std::vector<Item::Border>& borders = message_->borders; speaking_ && !borders.empty()) {
      const Item::Border before = borders.size() > 1 ? borders[borders.size() - 2] : Item::Border();
      if (before.milliseconds == borders.back().milliseconds) message_->text.resize((borders.back() = before).bytes);
    }
    message_->status = status == "completed" ? "completed" : "incomplete";
    const char* key = settings_.speaks ? "transcript" : "text";
    if (settings_.speaks) emit_of_message("response.output_audio.done");
    emit_of_message(settings_.speaks ? "response.output_audio_transcript.done" : "response.output_text.done",
                    {{key, message_->text}});
    emit_of_message("response.content_part.done",
                    {{"part", {{"type", settings_.speaks ? "audio" : "text"}, {key, message_->text}}}});
    end_item(*message_);
  }
  if (was_stopped) calls_.clear();
  for (const Item& call : calls_) {
    begin_item(call);
    ToolJson fields = {
        {"response_id", id_}, {"item_id", call.id}, {"output_index", output_.size()}, {"call_id", call.call_id}};
    fields["delta"] = call.text;
    emit_("response.function_call_arguments.delta", fields);
    fields.erase("delta");
    fields.update({{"name", call.name}, {"arguments", call.text}});
    emit_("response.function_call_arguments.done", fields);
    end_item(call);
  }
  ToolJson response = shown(status);
  if (!details.is_null()) details["type"] = status;
  response.update({{"status_details", std::move(details)},
                   {"usage", ending_.contains("usage") ? ending_["usage"] : counts_of({})}});
  emit_("response.done", {{"response", std::move(response)}});
}

ToolJson RealtimeResponse::shown(const std::string& status) const {
  return {{"object", "realtime.response"},
          {"id", id_},
          {"status", status},
          {"status_details", nullptr},
          {"output", output_},
          {"output_modalities", ToolJson::array({settings_.speaks ? "audio" : "text"})},
          {"metadata", scope_.metadata}};
}

}  // namespace gloam::server
