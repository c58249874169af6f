#include "server/realtime/session.h"

#include "text/base64.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

constexpr Index kMostWaitingSamples = samples_in(660);
constexpr std::size_t kMostWaitingTurns = 1000;

Index milliseconds_of(Index samples) { return samples * 1000 / kSampleRate; }

std::string bytes_in(const Json& audio) {
  std::optional<std::string> bytes = from_base64(audio.string());
  if (!bytes) audio.reject("is not valid base64");
  return std::move(*bytes);
}

ToolJson current_error() { return ToolJson::parse(current_failure().json()); }

}  // namespace

RealtimeSession::RealtimeSession(Services& services, bool only_transcribes, std::function<void(const ToolJson&)> send)
    : services_(services),
      send_(std::move(send)),
      settings_(services, only_transcribes),
      input_({[this](Index position) { begin_turn(position); },
              [this](Index position, std::vector<float> turn) { end_turn(position, std::move(turn)); }}) {
  emit("session.created", {{"session", settings_.shown}});
}

void RealtimeSession::emit(const std::string& type, ToolJson fields) const {
  fields.update({{"type", type}, {"event_id", new_id("event_")}});
  send_(fields);
}

void RealtimeSession::receive(std::string_view message) {
  ToolJson event_id;
  try {
    Parameters event(message, {});
    if (event["event_id"]) event_id = event["event_id"].string();
    dispatch(event["type"].string(), event);
  } catch (const std::exception&) {
    ToolJson error = current_error();
    error["event_id"] = event_id;
    emit("error", {{"error", error}});
  }
}

void RealtimeSession::dispatch(const std::string& type, Parameters& event) {
  if (type == "input_audio_buffer.append") {
    input_.append(bytes_in(event["audio"]), settings_, services_.asr());
  } else if (type == "input_audio_buffer.commit") {
    expect_room_for_turn(0);
    std::vector<float> samples = input_.take();
    if (samples.empty()) throw ApiError(400, "the input buffer is empty", "", "input_audio_buffer_commit_empty");
    commit(std::move(samples), /*wants_response=*/false);
  } else if (type == "input_audio_buffer.clear") {
    input_.take();
    turn_id_.clear();
    emit("input_audio_buffer.cleared", ToolJson::object());
  } else if (type == "session.update") {
    settings_ = settings_.updated(event.ordered("session"), services_);
    emit("session.updated", {{"session", settings_.shown}});
  } else if (type == "conversation.item.create") {
    create_item(event);
  } else if (type == "conversation.item.truncate") {
    truncate_item(event);
  } else if (type == "conversation.item.retrieve") {
    emit("conversation.item.retrieved", {{"item", item_named(event["item_id"]).shown()}});
  } else if (type == "conversation.item.delete") {
    conversation_.remove(std::string(item_named(event["item_id"]).id));
    emit("conversation.item.deleted", {{"item_id", event["item_id"].string()}});
  } else if (type == "response.create") {
    create_response(event.ordered("response"));
  } else if (type == "response.cancel") {
    const Json id = event["response_id"];
    if (response_ ? id.string_or(response_->id()) != response_->id() : id || !waive_response())
      throw ApiError(400, id ? "that response is not under way" : "no response is under way", "",
                     "response_cancel_not_active");
    cancel_response("client_cancelled");
  } else {
    event["type"].reject(
        fmt::format("is {:?}, which is not an event that gloam takes", repair_utf8(type.substr(0, 60))));
  }
}

Item& RealtimeSession::item_named(const Json& id) {
  Item* item = conversation_.find(id.string());
  if (item == nullptr) id.reject("names no item of the conversation");
  return *item;
}

void RealtimeSession::create_item(Parameters& event) {
  Item item = Item::read(event["item"]);
  std::string sound;
  for (const Json& part : event["item"]["content"].items()) {
    if (item.text.empty() && part["audio"]) sound += bytes_in(part["audio"]);
  }
  std::vector<float> samples = at_rate(from_pcm(sound, settings_.input.coding), settings_.input.rate, kSampleRate);
  item.is_sound = !samples.empty();
  if (item.is_sound) expect_room_for_turn(std::ssize(samples));
  const ToolJson fields = {{"previous_item_id", conversation_.add(item, event["previous_item_id"].string_or(""))},
                           {"item", item.shown()}};
  emit("conversation.item.added", fields);
  emit("conversation.item.done", fields);
  if (item.is_sound) turns_.push_back({item.id, std::move(samples)});
}

void RealtimeSession::truncate_item(Parameters& event) {
  const Index end = event["audio_end_ms"].integer(0, std::numeric_limits<int>::max());
  if (response_ && response_->writes(event["item_id"].string())) cancel_response("client_cancelled");
  Item& item = item_named(event["item_id"]);
  if (item.role != "assistant" || !item.is_sound) event["item_id"].reject("should name a spoken answer");
  item.truncate(end);
  emit("conversation.item.truncated", {{"item_id", item.id}, {"content_index", 0}, {"audio_end_ms", end}});
}

void RealtimeSession::create_response(const ToolJson& given) {
  if (settings_.only_transcribes) throw ApiError(400, "a transcription session gives no responses", "type");
  if (response_) throw ApiError(400, "a response is already under way", "", "conversation_already_has_active_response");
  SessionSettings settings = given.is_null() ? settings_ : settings_.updated(given, services_);
  const Json asked = Json::of(given, "the response");
  ResponseScope scope{.joins = asked["conversation"].string_or("auto") != "none",
                      .metadata = member(given, "metadata")};
  if (asked["input"]) {
    Items& input = scope.input.emplace();
    for (const Json& item : asked["input"].items())
      input.add(item["type"].string() == "item_reference" ? item_named(item["id"]) : Item::read(item));
  }
  if (scope.joins) waive_response();
  response_ = std::make_unique<RealtimeResponse>(services_, std::move(settings), conversation_, std::move(scope),
                                                 std::bind_front(&RealtimeSession::emit, this));
}

bool RealtimeSession::waive_response() {
  bool was_due = std::exchange(owes_response_, false);
  for (Turn& turn : turns_) was_due |= std::exchange(turn.wants_response, false);
  return was_due;
}

void RealtimeSession::cancel_response(const char* reason) {
  if (response_) std::exchange(response_, nullptr)->cancel(reason);
}

void RealtimeSession::begin_turn(Index position) {
  turn_id_ = new_id("item_");
  emit("input_audio_buffer.speech_started", {{"audio_start_ms", milliseconds_of(position)}, {"item_id", turn_id_}});
  if (settings_.turns && settings_.turns->interrupts) cancel_response("turn_detected");
}

void RealtimeSession::end_turn(Index position, std::vector<float> samples) {
  emit("input_audio_buffer.speech_stopped", {{"audio_end_ms", milliseconds_of(position)}, {"item_id", turn_id_}});
  expect_room_for_turn(std::ssize(samples));
  commit(std::move(samples), !settings_.only_transcribes && settings_.turns && settings_.turns->responds);
}

void RealtimeSession::expect_room_for_turn(Index samples) const {
  for (const Turn& turn : turns_) samples += std::ssize(turn.samples);
  if (samples > kMostWaitingSamples || turns_.size() >= kMostWaitingTurns)
    throw ApiError(429, "sound is arriving faster than it can be transcribed", "", "rate_limit_exceeded");
}

void RealtimeSession::commit(std::vector<float> samples, bool wants_response) {
  Item item{.role = "user", .is_sound = true};
  if (!turn_id_.empty()) item.id = std::exchange(turn_id_, "");
  const ToolJson previous = conversation_.add(item);
  emit("input_audio_buffer.committed", {{"previous_item_id", previous}, {"item_id", item.id}});
  for (const char* type : {"conversation.item.added", "conversation.item.done"})
    emit(type, {{"previous_item_id", previous}, {"item", item.shown()}});
  turns_.push_back({item.id, std::move(samples), wants_response});
}

bool RealtimeSession::hear(Turn& turn) {
  const auto tell = [&](const std::string& what, ToolJson fields) {
    fields.update({{"item_id", turn.item_id}, {"content_index", 0}});
    emit("conversation.item.input_audio_transcription." + what, std::move(fields));
  };
  try {
    if (!turn.hearing) turn.hearing = services_.asr().begin(std::move(turn.samples), settings_.hearing);
    const Channel::Update update = turn.hearing->receive();
    turn.text += update.bytes;
    if (!update.closed) return false;
  } catch (const std::exception&) {
    tell("failed", {{"error", current_error()}});
    return true;
  }
  const std::string text = on_one_line(turn.text);
  if (Item* item = conversation_.find(turn.item_id)) item->text = text;
  if (!text.empty()) tell("delta", {{"delta", text}});
  tell("completed", {{"transcript", text}, {"usage", {{"type", "duration"}, {"seconds", turn.seconds}}}});
  owes_response_ = owes_response_ || (turn.wants_response && !text.empty());
  return true;
}

void RealtimeSession::advance() {
  while (!turns_.empty() && hear(turns_.front())) turns_.pop_front();
  // An answer needs the words of every turn before it, and does not start while the user goes on speaking.
  if (owes_response_ && turns_.empty() && turn_id_.empty() && !response_ && !settings_.only_transcribes)
    create_response({});
  if (response_ && (turns_.empty() || response_->has_begun()) && !response_->advance()) response_.reset();
}

}  // namespace gloam::server
