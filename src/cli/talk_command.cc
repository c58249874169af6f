// talk: a client of a Realtime session in this same process, with the sound card at its other end.
#include <poll.h>
#include <unistd.h>

#include "audio/voice_spectra.h"
#include "cli/commands.h"
#include "cli/sound_card.h"
#include "server/realtime/session.h"
#include "text/base64.h"

namespace gloam::cli {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr Index kBytesPerMillisecond = 2 * kSpeechRate / 1000;
constexpr milliseconds kLead{300};  // What the player is given ahead. It cannot be taken back.
constexpr milliseconds kEcho{400};  // How long the room and the sound card repeat the last word.

// Sound is held here and handed to the player as it is due, so that an interruption can drop the rest.
class Playback {
 public:
  void add(const std::string& item, const std::string& pcm) {
    if (std::exchange(item_, item) != item) given_ = 0;
    held_ += pcm;
  }

  void feed(Watcher& watcher) {
    for (const auto now = Clock::now(); !held_.empty() && end_ < now + kLead;) {
      const Index count = std::min(std::ssize(held_), 50 * kBytesPerMillisecond);
      speakers_.play(std::string_view(held_).substr(0, count), watcher);
      held_.erase(0, count);
      given_ += count;
      end_ = std::max(end_, now) + std::chrono::microseconds(1000 * count / kBytesPerMillisecond);
      // aplay keeps less than a period back until more comes, so the last word is followed by silence.
      if (held_.empty()) speakers_.play(std::string(150 * kBytesPerMillisecond, '\0'), watcher);
    }
  }

  bool is_audible() const { return !held_.empty() || Clock::now() < end_ + kEcho; }

  // The event that tells the session how much was heard. Null if all was.
  ToolJson interrupt() {
    if (std::exchange(held_, "").empty()) return {};
    return {
        {"type", "conversation.item.truncate"}, {"item_id", item_}, {"audio_end_ms", given_ / kBytesPerMillisecond}};
  }

  void finish(Watcher& watcher) { speakers_.finish(watcher); }

 private:
  Speakers speakers_{kSpeechRate, "gloam talk"};
  std::string item_;
  std::string held_;
  Index given_ = 0;
  Clock::time_point end_;
};

class Talk {
 public:
  Talk(server::Services& services, const TalkFlags& flags, Terminal& terminal)
      : has_headphones_(flags.has_headphones),
        terminal_(terminal),
        session_(services, /*only_transcribes=*/false, [this](const ToolJson& event) { events_.push_back(event); }) {
    const ToolJson audio = {{"input", {{"transcription", {{"language", flags.language}}}}},
                            {"output", {{"voice", flags.voice}}}};
    send({{"type", "session.update"}, {"session", {{"instructions", flags.system}, {"audio", audio}}}});
    if (events_.back()["type"] == "error")
      fail<UsageError>("{}", events_.back()["error"]["message"].get<std::string>());
  }

  void run() {
    Microphone microphone(kSpeechRate, "gloam talk");
    terminal_.note("listening; Ctrl-C ends the conversation");
    for (bool is_open = true; is_open || session_.is_busy() || playback_.is_audible(); terminal_.poll()) {
      pollfd sound{.fd = is_open ? microphone.pipe() : -1, .events = POLLIN};
      if (poll(&sound, 1, /*timeout=*/10) > 0) is_open = hear(microphone.pipe());
      session_.advance();
      for (const ToolJson& event : std::exchange(events_, {})) show(event);
      playback_.feed(terminal_);
    }
    microphone.expect_no_failure(terminal_);
    playback_.finish(terminal_);
  }

 private:
  void send(const ToolJson& event) { session_.receive(server::json_text(event)); }

  // False once the microphone has ended.
  bool hear(int pipe) {
    std::string pcm(200 * kBytesPerMillisecond, '\0');
    const ssize_t count = read(pipe, pcm.data(), pcm.size());
    if (count <= 0) return count < 0 && errno == EINTR;
    // Nothing cancels the echo, so over speakers gloam would answer itself.
    if (!has_headphones_ && playback_.is_audible()) std::ranges::fill(pcm, '\0');
    send({{"type", "input_audio_buffer.append"}, {"audio", to_base64(pcm.substr(0, count))}});
    return true;
  }

  void show(const ToolJson& event) {
    const std::string type = event["type"];
    if (type == "input_audio_buffer.speech_started") {
      if (const ToolJson truncation = playback_.interrupt(); !truncation.is_null()) send(truncation);
    } else if (type == "conversation.item.input_audio_transcription.completed") {
      if (const std::string words = event["transcript"]; !words.empty()) terminal_.print(fmt::format("> {}\n", words));
    } else if (type == "response.output_audio_transcript.delta") {
      terminal_.print(event["delta"].get<std::string>());
    } else if (type == "response.output_audio_transcript.done") {
      terminal_.print("\n");
    } else if (type == "response.output_audio.delta") {
      playback_.add(event["item_id"], from_base64(event["delta"].get<std::string>()).value_or(""));
    } else if (event.contains("error")) {
      terminal_.warn(event["error"]["message"].get<std::string>());
    }
  }

  bool has_headphones_;
  Terminal& terminal_;
  std::vector<ToolJson> events_;
  Playback playback_;
  server::RealtimeSession session_;
};

}  // namespace

int talk_command(const server::Settings& settings, const TalkFlags& flags, Terminal& terminal) {
  // The lack of it should not wait for the downloads.
  ChildProcess({"arecord", "--version"}, "gloam talk", "alsa-utils").wait(terminal);
  server::ServerState state{settings, device_lock(settings.load.runtime.device)};
  server::Services services(state, terminal);
  Talk(services, flags, terminal).run();
  return 0;
}

}  // namespace gloam::cli
