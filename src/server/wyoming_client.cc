// One Wyoming client. An event is a line of JSON, then any more JSON for its data, then any payload.
#include <poll.h>

#include "audio/ffmpeg/rate_converter.h"
#include "audio/pcm.h"
#include "audio/voice_spectra.h"
#include "server/request_json.h"
#include "server/wyoming.h"
#include "text/spoken/clauses.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Index kMostPartBytes = 1'000'000;
constexpr std::size_t kMostTextBytes = 20'000;
constexpr Index kMostSamples = samples_in(600);
constexpr std::size_t kChunkBytes = 4096;
constexpr auto kLongestWait = 2min;  // For a whole event.

ToolJson artifact(const std::string& name, ToolJson more) {
  more.update({{"name", name},
               {"description", name},
               {"version", GLOAM_VERSION},
               {"installed", true},
               {"attribution", {{"name", "gloam"}, {"url", ""}}}});
  return more;
}

ToolJson description_of(const Services& services) {
  const Settings& settings = services.state.settings;
  ToolJson info = {{"asr", ToolJson::array()}, {"tts", ToolJson::array()}};
  if (!settings.asr.empty()) {
    const ToolJson model = artifact(served_name(settings.asr), {{"languages", services.asr().languages()}});
    info["asr"].push_back(artifact("gloam", {{"models", ToolJson::array({model})}}));
  }
  if (!settings.tts.empty()) {
    ToolJson voices = ToolJson::array();
    for (const std::string& name : services.tts().voices().names())
      voices.push_back(artifact(name, {{"languages", services.tts().facts().languages}}));
    info["tts"].push_back(artifact("gloam", {{"voices", voices}, {"supports_synthesize_streaming", true}}));
  }
  return info;
}

class WyomingClient {
 public:
  WyomingClient(Connection& connection, Services& services) : connection_(connection), services_(services) {}

  // Throws Cancelled when the client leaves.
  void answer_event() {
    waiting_since_ = Clock::now();
    while (buffer_.find('\n') == std::string::npos) receive();
    ToolJson head = parse_request_json(take(static_cast<Index>(buffer_.find('\n')) + 1), {}, 0);
    const Json event = Json::of(head, "the event");
    const auto part = [&](const char* key) { return take(event[key] ? event[key].integer(0, kMostPartBytes) : 0); };
    ToolJson data = head["data"].is_object() ? head["data"] : ToolJson::object();
    if (const std::string more = part("data_length"); !more.empty()) data.update(parse_request_json(more, {}, 0));
    answer(event["type"].string(), Json::of(data, "the event"), part("payload_length"));
  }

  void send(const char* type, const ToolJson& data = ToolJson::object(), std::string_view payload = "") {
    const std::string more = json_text(data);
    ToolJson head = {{"type", type}, {"data_length", more.size()}};
    if (!payload.empty()) head["payload_length"] = payload.size();
    if (!connection_.write(fmt::format("{}\n{}{}", json_text(head), more, payload))) throw Cancelled();
  }

 private:
  void receive() {
    if (std::ssize(buffer_) > kMostPartBytes) fail("a line of an event may have at most {} bytes", kMostPartBytes);
    const auto waited = Clock::now() - waiting_since_;
    const Pressure& pressure = connection_.pressure();
    std::array<char, 16384> bytes;
    const std::optional<Index> count = connection_.read_within(bytes, 100ms);
    if (!count || pressure.stopping || waited > (pressure.crowded ? 1s : kLongestWait)) throw Cancelled();
    buffer_.append(bytes.data(), *count);
  }

  std::string take(Index count) {
    while (std::ssize(buffer_) < count) receive();
    std::string taken = buffer_.substr(0, count);
    buffer_.erase(0, count);
    return taken;
  }

  void answer(const std::string& type, const Json& data, const std::string& payload) {
    if (type == "describe") return send("info", description_of(services_));
    if (type == "ping") return send("pong", {{"text", data["text"].string_or("")}});
    if (type == "transcribe")
      hearing_.language = data["language"] ? &language_named(data["language"].string()) : nullptr;
    if (type == "audio-start") sound_.clear();
    if (type == "audio-chunk") add_sound(data, payload);
    if (type == "audio-stop") transcribe();
    // A stream's text comes a second time, whole, for servers that do not stream.
    if (type == "synthesize" && !is_streaming_) {
      begin_speech(data);
      add_text(data["text"]);
      end_speech();
    }
    if (type == "synthesize-start") {
      begin_speech(data);
      is_streaming_ = true;
    }
    if (type == "synthesize-chunk" && is_streaming_) {
      add_text(data["text"]);
      speak(finished_length(unspoken_, /*by_clause=*/false));
    }
    if (type == "synthesize-stop" && std::exchange(is_streaming_, false)) {
      end_speech();
      send("synthesize-stopped");
    }
  }

  void add_sound(const Json& format, const std::string& pcm) {
    if (format["width"].integer(1, 4) != 2) format["width"].reject("should be 2");
    const Index channels = format["channels"].integer(1, 8);
    const Index rate = format["rate"].integer(8000, 192'000);
    if (std::exchange(rate_, rate) != rate) converter_ = {rate, kSampleRate};
    const std::vector<float> samples = from_pcm(pcm);
    std::vector<float> mono(samples.size() / channels);
    for (std::size_t index = 0; index < mono.size() * channels; ++index)
      mono[index / channels] += samples[index] / static_cast<float>(channels);
    std::ranges::copy(converter_.add(mono), std::back_inserter(sound_));
    if (std::ssize(sound_) > kMostSamples) fail("a recording may last at most ten minutes");
  }

  void transcribe() {
    std::string text;
    if (!sound_.empty())
      wait_for(services_.asr().begin(std::exchange(sound_, {}), hearing_),
               [&](std::string_view bytes) { text += bytes; });
    hearing_ = {};
    send("transcript", {{"text", on_one_line(text)}});
  }

  void begin_speech(const Json& data) {
    voice_ = services_.tts().voices().named_by(data["voice"]["speaker"].otherwise(data["voice"]["name"]));
    unspoken_.clear();
    send("audio-start", format_);
  }

  void add_text(const Json& text) {
    unspoken_ += text.string();
    if (unspoken_.size() > kMostTextBytes) text.reject(fmt::format("is longer than {} bytes", kMostTextBytes));
  }

  void speak(std::size_t length) {
    const std::string text = unspoken_.substr(0, length);
    unspoken_.erase(0, length);
    if (!has_words(text)) return;
    wait_for(services_.tts().begin(text, voice_, {}), [&](std::string_view pcm) {
      for (std::size_t first = 0; first < pcm.size(); first += kChunkBytes)
        send("audio-chunk", format_, pcm.substr(first, kChunkBytes));
    });
  }

  void end_speech() {
    speak(unspoken_.size());
    send("audio-stop");
  }

  void wait_for(const JobHandle& job, const std::function<void(std::string_view)>& take_output) const {
    const auto has_left = [this] {
      pollfd state{.fd = connection_.socket(), .events = POLLRDHUP};
      return connection_.pressure().stopping || poll(&state, 1, 0) > 0;
    };
    if (!job.forward({[&](std::string_view bytes) { return take_output(bytes), true; }, has_left})) throw Cancelled();
  }

  Connection& connection_;
  Services& services_;
  std::string buffer_;
  Clock::time_point waiting_since_;

  TranscribeOptions hearing_;
  Index rate_ = kSampleRate;
  RateConverter converter_{rate_, kSampleRate};
  std::vector<float> sound_;

  ToolJson format_ = {{"rate", kSpeechRate}, {"width", 2}, {"channels", 1}};
  Voice voice_;
  std::string unspoken_;
  bool is_streaming_ = false;
};

}  // namespace

// After a fault the next event's place is unknown, so the connection ends.
void serve_wyoming_client(Connection& connection, Services& services) try {
  WyomingClient client(connection, services);
  try {
    for (;;) client.answer_event();
  } catch (const std::runtime_error& error) {
    client.send("error", {{"text", error.what()}});
    connection.linger();
  }
} catch (...) {
  return;  // The client has left, or memory is short, which need not end the other connections.
}

}  // namespace gloam::server
