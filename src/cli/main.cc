// The command line: its flags, and its exit statuses.
#include <csignal>
#include <functional>
#include <sstream>

#include "audio/ffmpeg/sound_writer.h"
#include "base/error.h"
#include "cli/completion.h"
#include "cli/flags.h"
#include "runtime/device.h"
#include "tasks/transcribe/output/formats.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

// Timing is all that `align` is for, and this one times hesitant speech better than the usual aligner.
constexpr const char* kScriptAligner = "openai/whisper-small";

constexpr const char* kCheckpointHelp = "Hugging Face id or folder of a checkpoint";

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

class CommandLine {
 public:
  explicit CommandLine(Terminal& terminal) : terminal_(terminal) {
    app_.set_version_flag("--version", "gloam " GLOAM_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer("Examples:\ngloam transcribe -m openai/whisper-base talk.mp3\ngloam speak --help");
    add_transcribe();
    add_align();
    add_chat();
    add_speak();
    add_voices();
    add_talk();
    add_serve();
    add_export();
    add_model_commands();
    add_trace();
    add_bench();
  }

  int run(int argc, char** argv) {
    if (argc > 1 && argv[1] == std::string_view("--complete")) {  // As the scripts in ship/completions call it.
      for (const std::string& word : completions(app_, std::vector<std::string>(argv + 2, argv + argc)))
        terminal_.print(word + "\n");
      return 0;
    }
    if (argc > 1) expect_command(app_, argv[1]);
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      std::ostringstream text;  // It may quote an argument.
      const bool is_help = app_.exit(error, text, text) == 0;
      is_help ? terminal_.print(text.str()) : terminal_.explain(text.str());
      return is_help ? 0 : kWrongCall;
    }
    if (chosen_) return chosen_();
    terminal_.explain(app_.help());
    return kWrongCall;
  }

 private:
  CLI::App* add_command(const char* name, const char* summary, const char* examples, const std::function<int()>& action,
                        CLI::App* parent = nullptr) {
    return (parent != nullptr ? parent : &app_)
        ->add_subcommand(name, summary)
        ->footer(fmt::format("Examples:\n{}", examples))
        ->callback([this, action] { chosen_ = action; });
  }

  // For a command that runs no model: only the named options of loading.
  void add_load_flags(CLI::App* command, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) add_flags(command, {option_named(options_of(model_), name)}, terminal_);
  }

  // For one that does: all that bear on any model or on this task's. Returns the flag that names the model.
  CLI::Option* add_model_flags(CLI::App* command, Task task = Task::kNone) {
    CLI::Option* name = add_model(command, "-m,--model", model_.source.model);
    Options options = options_of(model_);
    std::erase_if(options, [&](const Option& option) { return option.task != Task::kNone && option.task != task; });
    add_flags(command, options, terminal_);
    command->parse_complete_callback([this] { expect_device(model_.runtime); });
    return name;
  }

  // For a command whose argument is a model.
  CLI::Option* add_model_argument(CLI::App* command) {
    add_load_flags(command, {"revision", "offline"});
    return add_model(command, "MODEL", model_.source.model)->required()->type_name("");
  }

  const LoadOptions& model_or(const char* usual) {
    if (model_.source.model.empty()) model_.source.model = usual;
    return model_;
  }

  void add_transcribe() {
    CLI::App* command =
        add_command("transcribe", "Turn speech into text",
                    "gloam transcribe talk.mp3\n"
                    "gloam transcribe -m openai/whisper-base film.mkv -o film.srt",
                    [this] { return transcribe_command(model_or(kDefaultAsrModel), transcribe_, terminal_); });
    CLI::Option* files =
        command->add_option("FILE", transcribe_.files, "Audio, video or a folder; - is standard input")->type_name("");
    command->add_flag("--microphone", transcribe_.microphone, "Transcribe the microphone, live, until Ctrl-C")
        ->excludes(files);
    add_transcript_output(command);
    command->add_flag("--skip-existing", transcribe_.skips_existing,
                      "Pass over recordings whose transcripts are there");
    add_flags(command, options_of(transcribe_.options), terminal_);
    add_model_flags(command, Task::kTranscribe)
        ->description(fmt::format("Hugging Face id or folder (default: {})", kDefaultAsrModel));
  }

  void add_transcript_output(CLI::App* command) {
    std::vector<std::string> formats(kTranscriptFormats.size());
    std::ranges::transform(kTranscriptFormats, formats.begin(), &NamedFormat::name);
    command->add_option("--format", transcribe_.format, "Default: as -o is named")
        ->check(CLI::IsMember(formats))
        ->type_name("");
    add_output(command, transcribe_.output, "A file, or a folder for one file a recording")->type_name("PATH");
  }

  void add_align() {
    CLI::App* command =
        add_command("align", "Time the words of a script that you already have",
                    "gloam align talk.mp3 script.txt -o talk.srt\n"
                    "gloam align hello.wav \"Good evening.\" --format tsv",
                    [this] { return align_command(model_or(kScriptAligner), transcribe_, script_, terminal_); });
    command
        ->add_option_function<std::string>(
            "FILE", [this](const std::string& file) { transcribe_.files = {file}; }, "Audio or video")
        ->required()
        ->type_name("");
    command->add_option("TEXT", script_, "A text file, or the words themselves")->required()->type_name("");
    add_transcript_output(command);
    const Options all = options_of(transcribe_.options);
    for (const char* name : {"language", "vad", "speakers", "track", "channel", "line_width", "lines", "reading_speed"})
      add_flags(command, {option_named(all, name)}, terminal_);
    add_model_flags(command)->description(fmt::format("A Whisper (default: {})", kScriptAligner));
  }

  void add_chat() {
    CLI::App* command = add_command("chat", "Ask a language model, once or in a conversation",
                                    "gloam chat -m HuggingFaceTB/SmolLM2-135M-Instruct \"What is dusk?\"\n"
                                    "gloam chat -m ./GLM-5.2-int4 --memory 48G --reasoning-effort high",
                                    [this] { return chat_command(model_, chat_, terminal_); });
    add_text(command, "PROMPT", chat_.prompt, "Default: standard input, or a conversation in a terminal");
    add_model_flags(command, Task::kChat)->required();
    add_text(command, "--system", chat_.system, "The system message");
    add_flags(command, options_of(chat_.options), terminal_);
  }

  void add_transcript_flags(CLI::App* command) {
    add_text(command, "--voice-text", speak_.voice.transcript, "The recording's exact words (default: transcribe it)");
    add_model(command, "--asr", speak_.voice.recogniser, "The recogniser that supplies or checks those words");
  }

  void add_speak() {
    CLI::App* command = add_command("speak", "Turn text into speech",
                                    "gloam speak \"Good evening.\" -o hello.wav\n"
                                    "gloam speak -m piper --play \"Good evening.\"\n"
                                    "gloam speak --file book.txt --voice me.m4a -o book.mp3\n"
                                    "echo Hello | gloam speak --stream chunks | ffplay -autoexit -",
                                    [this] { return speak_command(model_or(kDefaultSpeechModel), speak_, terminal_); });
    CLI::Option* text = add_text(command, "TEXT", speak_.text, "Default: standard input");
    command->add_option("-f,--file", speak_.file, "Speak this text file")->excludes(text)->type_name("FILE");
    add_output(command, speak_.output, "Default: standard output")->type_name("FILE");
    command->add_option("--format", speak_.format, "Default: as -o is named, or wav")
        ->check(CLI::IsMember(sound_format_names()))
        ->type_name("");
    command->add_option("--voice", speak_.voice.voice, "A saved voice, or a recording of 3 to 10 s")
        ->type_name("NAME|FILE");
    add_transcript_flags(command);
    command->add_flag("--play", speak_.plays, "Play it through the speakers");
    command->add_flag("--dry-run", speak_.dry_run, "Print the pieces as they would be read, and stop");
    add_flags(command, options_of(speak_.options), terminal_);
    add_model_flags(command, Task::kSpeak)
        ->description(fmt::format("Hugging Face id or folder (default: {})", kDefaultSpeechModel));
  }

  void add_voices() {
    CLI::App* voices = app_.add_subcommand("voices", "Save, list and remove voices")->require_subcommand(1);
    voices->footer(
        "Examples:\ngloam voices add anna anna.m4a\ngloam speak --voice anna \"Good evening.\" -o hello.wav");
    CLI::App* add = add_command(
        "add", "Save a recording as a voice. Cloning needs the speaker's consent",
        "gloam voices add anna anna.m4a --voice-text \"What she says in it.\"",
        [this] { return add_voice_command(model_, speak_.voice, terminal_); }, voices);
    add->add_option("NAME", speak_.voice.name, "It replaces any voice of that name")->required()->type_name("");
    add->add_option("FILE", speak_.voice.voice, "3 to 10 s of one person's speech")->required()->type_name("");
    add_transcript_flags(add);
    add_model_flags(add)->description("Prepare it for this GLM-TTS now, and not on first use");
    add_command(
        "list", "Print each voice's name, length and transcript", "gloam voices list",
        [this] { return list_voices_command(terminal_); }, voices);
    add_command(
        "remove", "Delete a voice and its recording", "gloam voices remove anna",
        [this] { return remove_voice_command(speak_.voice.name, terminal_); }, voices)
        ->add_option("NAME", speak_.voice.name)
        ->required()
        ->type_name("");
  }

  int talk() {
    for (const auto& [model, usual] :
         {std::pair(&serve_.asr, "whisper-base"), {&serve_.chat, "smollm2-360m"}, {&serve_.tts, "piper"}}) {
      if (model->empty()) *model = usual;
    }
    expect_device(model_.runtime);
    serve_.load = model_;
    return talk_command(serve_, talk_, terminal_);
  }

  void add_talk() {
    CLI::App* command =
        add_command("talk", "Hold a spoken conversation, with the microphone and the speakers",
                    "gloam talk\ngloam talk --chat glm-4.7-flash --headphones", [this] { return talk(); });
    add_model(command, "--asr", serve_.asr, "The recogniser (default: whisper-base)");
    add_model(command, "--chat", serve_.chat, "The language model (default: smollm2-360m)");
    add_model(command, "--tts", serve_.tts, "The voice's model (default: piper)");
    add_text(command, "--system", talk_.system, "The system message (default: asks for short answers)");
    add_text(command, "--voice", talk_.voice, "A saved voice, or one of the model's own");
    add_text(command, "--language", talk_.language, "That you speak (default: detect)");
    command->add_flag("--headphones", talk_.has_headphones, "Listen during answers too, so that you can interrupt");
    add_load_flags(command, {"offline", "precision", "threads", "memory", "device", "gpu_memory", "chat_format"});
  }

  int serve() {
    if ((serve_.asr + serve_.chat + serve_.tts).empty())
      fail<UsageError>("give at least one of --asr, --chat and --tts");
    expect_device(model_.runtime);
    serve_.load = model_;
    server::serve(serve_, terminal_);
    return 0;
  }

  void add_serve() {
    CLI::App* command = add_command("serve", "Serve models behind the OpenAI API, with a web page",
                                    "gloam serve --asr openai/whisper-base --chat HuggingFaceTB/SmolLM2-135M-Instruct\n"
                                    "GLOAM_API_KEY=secret gloam serve --tts zai-org/GLM-TTS --host 0.0.0.0",
                                    [this] { return serve(); });
    add_model(command, "--asr", serve_.asr, "The recogniser");
    add_model(command, "--chat", serve_.chat, "The language model");
    add_model(command, "--tts", serve_.tts, "GLM-TTS, or a Piper voice");
    server::AccessPolicy& access = serve_.access;
    const CLI::Validator not_empty([](const std::string& text) { return text.empty() ? "it is empty" : ""; }, "");
    command->add_option("--host", access.host, "The address to listen on (default: 127.0.0.1)")
        ->check(not_empty)
        ->type_name("H");
    add_number(command, "--port", serve_.port, 0, 65535, "0 for any that is free (default: 8000)");
    add_number(command, "--wyoming", serve_.wyoming_port, 0, 65535,
               "Also serve Home Assistant on this port, with no key");
    command->add_option("--wyoming-host", serve_.wyoming_host, "The address of that port (default: 127.0.0.1)")
        ->check(not_empty)
        ->needs("--wyoming")
        ->type_name("H");
    command->add_option("--api-key", access.api_key, "What clients must send")
        ->envname("GLOAM_API_KEY")
        ->transform([](const std::string& key) { return std::string(trim(key)); })
        ->check(not_empty)
        ->type_name("K");
    command->add_option("--allow-host", access.hosts, "Another name that the server is reached by")->type_name("NAME");
    command->add_option("--allow-origin", access.origins, "Another site whose pages may call it")->type_name("URL");
    add_number(command, "--batch", serve_.limits.running, 1, 256, "Requests that a model runs at once (default: 8)");
    add_number(command, "--queue", serve_.limits.waiting, 0, 1024, "Requests that may wait for it (default: 32)");
    add_number(command, "--context", serve_.context, 2, kMany,
               "Tokens of a prompt and its answer (default: the model's)");
    add_number(command, "--kept-tokens", serve_.kept_tokens, 0, kMany,
               "Of earlier prompts, for later ones to share (default: 32768)");
    add_number(command, "--max-upload", serve_.upload_megabytes, 1, 1000, "Megabytes of a recording (default: 100)");
    add_number(command, "--max-audio", serve_.audio_minutes, 0, 1e6, "Minutes of a recording (default: 240)");
    add_load_flags(command, {"offline", "precision", "threads", "memory", "device", "gpu_memory", "flow_precision",
                             "draft", "draft_model", "prompt_cache", "chat_format", "aligner", "speaker_model"});
  }

  void add_export() {
    CLI::App* command = add_command("export", "Write a model as an ONNX package",
                                    "gloam export zai-org/GLM-ASR-Nano-2512 --precision f16 -o glm-asr-onnx\n"
                                    "gloam export Qwen/Qwen2.5-0.5B-Instruct --runtime ort-genai -o qwen-onnx",
                                    [this] { return export_command(model_, export_, terminal_); });
    add_model_argument(command)->description(kCheckpointHelp);
    add_output(command, export_.output, "The package's folder")->required()->type_name("DIR");
    ExportOptions& options = export_.options;
    add_load_flags(command, {"precision", "threads", "flow_precision"});
    const char* usual = "--precision, but at least int8";
    add_flags(command,
              {option::choice("runtime", options.reader, {"onnx-genai", "ort-genai"}, "Whose metadata to write"),
               precision_option("embedding_precision", options.precisions.embedding, "Of the table of tokens")
                   .by_default(usual),
               precision_option("head_precision", options.precisions.head, "Of the output layer").by_default(usual),
               option::toggle("asymmetric", options.precisions.asymmetric, "Give integer weights zero points")},
              terminal_);
  }

  void add_model_commands() {
    CLI::App* pull = add_command("pull", "Download a model, and print its folder", "gloam pull openai/whisper-small",
                                 [this] { return pull_command(model_, terminal_); });
    add_model_argument(pull)->description("Hugging Face id, or a short name");
    add_command("list", "Show the models that are downloaded, and their packed copies", "gloam list",
                [this] { return list_command(terminal_); });
    add_command("devices", "Show the processor and the GPUs that models can run on", "gloam devices",
                [this] { return devices_command(terminal_); });
    CLI::App* remove =
        add_command("remove", "Delete a downloaded model, and its packed copies", "gloam remove whisper-small",
                    [this] { return remove_command(model_.source.model, only_packed_, terminal_); });
    add_model(remove, "MODEL", model_.source.model, "As gloam list names it")->required()->type_name("");
    remove->add_flag("--packed", only_packed_, "Keep the download, and delete only the packed copies");
    CLI::App* info =
        add_command("info", "Check a model or a package, and describe it", "gloam info openai/whisper-small",
                    [this] { return info_command(model_, lists_tensors_, terminal_); });
    add_model_argument(info);
    add_load_flags(info, {"precision", "memory", "device", "gpu_memory"});
    info->parse_complete_callback([this] { expect_device(model_.runtime); });
    info->add_flag("--tensors", lists_tensors_, "List the tensors instead");

    CLI::App* convert = add_command("convert", "Write a GLM-5 checkpoint as an int4 container, for streaming",
                                    "gloam convert zai-org/GLM-5.2-FP8 -o GLM-5.2-int4",
                                    [this] { return convert_command(model_, container_, terminal_); });
    add_model_argument(convert)->description(kCheckpointHelp);
    add_output(convert, container_, "The container's folder")->required()->type_name("DIR");
    add_load_flags(convert, {"threads"});
  }

  void add_trace() {
    CLI::App* command = add_command("trace", "Write a model's logits and intermediates",
                                    "gloam trace -m ./model --precision f32 --ids 1,2,3 -o trace.safetensors",
                                    [this] { return trace_command(model_, trace_, terminal_); });
    add_model_flags(command)->required();
    command->add_option("--ids", trace_.ids, "Token ids, with any audio placeholders")
        ->delimiter(',')
        ->type_name("1,2,3");
    command->add_option("--audio", trace_.audio, "What a speech model hears")->type_name("FILE");
    add_output(command, trace_.output, "A safetensors file")->required()->type_name("FILE");
  }

  void add_bench() {
    CLI::App* command =
        add_command("bench", "Time a model's stages on fixed work", "gloam bench -m openai/whisper-small --json",
                    [this] { return bench_command(model_, bench_, terminal_); });
    add_model_flags(command, Task::kSpeak)->required();
    command->add_flag("--json", bench_.json, "Print one JSON object");
    command->add_option("--stages", bench_.options.stages, "Default: all")
        ->delimiter(',')
        ->check(CLI::IsMember(BenchOptions().stages))
        ->type_name("");
    const auto add_count = [&](const char* flag, Index& count, const char* help) {
      add_number(command, flag, count, 1, kMany, help);
    };
    add_count("--prefill", bench_.options.prefill_tokens, "Tokens to prefill (default: 512)");
    add_count("--decode", bench_.options.decode_tokens, "Tokens to decode (default: 64)");
    add_count("--context", bench_.options.context, "Tokens that decoding starts after (default: 1)");
    add_number(command, "--repeats", bench_.options.repeats, 1, 1000, "Timed runs of each stage (default: 3)");
  }

  Terminal& terminal_;
  CLI::App app_{"Runs speech and language models on your own hardware.", "gloam"};
  std::function<int()> chosen_;
  LoadOptions model_;
  TranscribeFlags transcribe_;
  std::string script_;
  ChatFlags chat_;
  SpeakFlags speak_;
  TalkFlags talk_;
  ExportFlags export_;
  std::string container_;
  bool lists_tensors_ = false;
  bool only_packed_ = false;
  TraceFlags trace_;
  BenchFlags bench_;
  server::Settings serve_;
};

int run(int argc, char** argv) {
  Terminal terminal;
  try {
    return CommandLine(terminal).run(argc, argv);
  } catch (const Cancelled&) {
    terminal.note("stopped");
    return 128 + Terminal::signal_received();
  } catch (const ChoiceNeeded& error) {
    const std::string text = error.what();
    terminal.error(text.substr(0, text.find('\n')));
    terminal.explain(text.substr(text.find('\n') + 1) + "\n");
    return kWrongCall;
  } catch (const UsageError& error) {
    terminal.error(error.what());
    return kWrongCall;
  } catch (const std::bad_alloc&) {
    terminal.error("out of memory; try a lower --precision, a smaller --batch or a smaller model");
  } catch (const std::exception& error) {
    terminal.error(error.what());
  }
  return kFailure;
}

}  // namespace
}  // namespace gloam::cli

int main(int argc, char** argv) {
  const int status = gloam::cli::run(argc, argv);
  if (status > 128) {
    // Dying of the signal, now that everything is tidied, is what tells a shell's loop to stop too.
    std::signal(status - 128, SIG_DFL);
    std::raise(status - 128);
  }
  return status;
}
