#include "server/voice_service.h"

#include <algorithm>

#include "base/ascii.h"
#include "text/base64.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

constexpr Index kMostFormBytes = 10'500'000;
constexpr std::array kOpenAiVoices = {"alloy", "ash",  "ballad", "cedar", "coral",   "echo", "fable",
                                      "marin", "nova", "onyx",   "sage",  "shimmer", "verse"};

class WarningList : public Watcher {
 public:
  void warn(std::string_view message) override { warnings.push_back(message); }

  ToolJson warnings = ToolJson::array();
};

// What goes wrong in the folder is the server's fault.
template <class Action>
auto in_store(const Action& action) try {
  return action();
} catch (const std::exception& error) {
  throw ApiError(500, error.what());
}

ToolJson record_of(const Voice& voice) {
  return {{"name", voice.name},
          {"created_at", voice.created_at},
          {"consent", voice.consent},
          {"ref_text", voice.transcript},
          {"speaker_description", voice.description},
          {"duration", voice.end - voice.start}};
}

std::string bytes_in(const Json& data_url) {
  constexpr std::string_view kEncoding = ";base64,";
  const std::string url = data_url.string();
  const std::size_t start = url.find(kEncoding);
  if (!url.starts_with("data:") || start == std::string::npos)
    data_url.reject("should be a base64 data URL; gloam fetches no address");
  std::optional<std::string> bytes = from_base64(std::string_view(url).substr(start + kEncoding.size()));
  if (!bytes) data_url.reject("is not valid base64");
  return std::move(*bytes);
}

}  // namespace

Hearing VoiceService::hearing(const HttpRequest& http, bool checks) const {
  return [this, &http, checks](std::span<const float> samples, bool needed) -> std::optional<std::string> {
    if (recogniser_ != nullptr && (needed || checks)) return recogniser_->words_in(samples, http);
    if (!needed) return std::nullopt;
    throw ApiError(
        400, "give ref_text, the exact words of a recording of at most 30 s, or start the server with --asr MODEL",
        "ref_text");
  };
}

void VoiceService::expect_cloning(const char* parameter) const {
  if (!speaker_.clones) throw ApiError(400, "this server's model cannot clone a voice; GLM-TTS can", parameter);
}

std::vector<std::string> VoiceService::names() const {
  Watcher quiet;
  std::vector<std::string> names = speaker_.names;
  if (!speaker_.clones || !store_.has("default")) names.insert(names.begin(), "default");
  if (!speaker_.clones) return names;
  for (const Voice& voice : in_store([&] { return store_.list(quiet); })) names.push_back(voice.name);
  return names;
}

HttpResponse VoiceService::list() const {
  Watcher quiet;
  ToolJson records = ToolJson::array();
  for (const Voice& voice : in_store([&] { return store_.list(quiet); })) records.push_back(record_of(voice));
  return {json_text({{"voices", names()}, {"uploaded_voices", records}})};
}

HttpResponse VoiceService::add(HttpRequest& http) const {
  expect_cloning("audio_sample");
  std::vector<FormPart> form = http.read_form(kMostFormBytes);
  FormPart sample = take_file(form, "audio_sample");
  Parameters given(form);
  const std::string name = given["name"].string();
  const std::string consent = given["consent"].string();
  const std::string transcript = given["ref_text"].string_or("");
  const std::string description = given["speaker_description"].string_or("");
  given.reject_unknown();
  VoiceStore::expect_name(name);

  WarningList watcher;
  Voice voice =
      make_voice(std::move(sample.content), repair_utf8(sample.file_name.empty() ? "audio_sample" : sample.file_name),
                 transcript, hearing(http, /*checks=*/true), watcher);
  voice.consent = consent;
  voice.description = description;
  const Voice saved = in_store([&] { return store_.save(name, std::move(voice), watcher); });
  return {json_text({{"id", saved.name},
                     {"object", "audio.voice"},
                     {"name", saved.name},
                     {"created_at", saved.created_at},
                     {"success", true},
                     {"voice", record_of(saved)},
                     {"warnings", watcher.warnings}})};
}

HttpResponse VoiceService::remove(const std::string& name) const {
  if (!in_store([&] { return store_.remove(name); }))
    throw ApiError(404, fmt::format("there is no saved voice {:?}", name), "name");
  return {json_text({{"success", true}, {"message", fmt::format("the voice {} was removed", name)}})};
}

Voice VoiceService::chosen_by(const Json& voice, const Json& recording, const Json& transcript, const HttpRequest& http,
                              Watcher& watcher) const {
  if (recording) expect_cloning("ref_audio");
  if (recording)
    return make_voice(bytes_in(recording), "ref_audio", transcript.string_or(""), hearing(http, /*checks=*/false),
                      watcher);
  if (transcript) transcript.reject("goes with ref_audio; a saved voice has its own");
  return named_by(voice);
}

Voice VoiceService::named_by(const Json& voice) const {
  std::string name = !voice || voice.is_string() ? voice.string_or("default") : voice["id"].string();
  const bool is_known = speaker_.clones ? store_.has(name) : std::ranges::count(speaker_.names, name) > 0;
  if (!is_known && std::ranges::count(kOpenAiVoices, ascii_lower(name)) > 0) name = "default";
  if (!is_known && ascii_lower(name) != "default")
    voice.reject("is not a saved voice; GET /v1/audio/voices lists them");
  return speaker_.clones ? store_.load(name) : Voice{name};
}

}  // namespace gloam::server
