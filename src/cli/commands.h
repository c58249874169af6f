// The commands, apart from the parsing of their flags. Each returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/terminal.h"
#include "server/server.h"
#include "tasks/chat/conversation.h"
#include "tasks/speak/synthesizer.h"
#include "tasks/transcribe/transcriber.h"
#include "tools/bench/benchmark.h"
#include "tools/export.h"

namespace gloam::cli {

struct TranscribeFlags {
  std::vector<std::string> files;
  std::string format;  // Empty to follow the output's extension.
  std::string output;
  bool skips_existing = false;
  bool microphone = false;
  TranscribeOptions options;
};

struct ChatFlags {
  std::optional<std::string> prompt;
  std::string system;
  ChatOptions options;
};

struct VoiceFlags {
  std::string voice = "default";  // A saved voice's name, or a recording.
  std::string transcript;
  std::string recogniser;
  std::string name;  // To save it under.
};

struct SpeakFlags {
  std::optional<std::string> text;
  std::string file;
  std::string output;
  std::string format;  // Empty to follow the output's extension.
  bool dry_run = false;
  bool plays = false;
  VoiceFlags voice;
  SpeakOptions options;
};

struct TalkFlags {
  std::string system = "Your answers are read aloud. Keep them short, in plain sentences.";
  std::string voice = "default";
  std::string language;
  bool has_headphones = false;
};

struct ExportFlags {
  std::string output;
  ExportOptions options;
};

struct TraceFlags {
  Tokens ids;
  std::string audio;
  std::string output;
};

struct BenchFlags {
  bool json = false;
  BenchOptions options;
};

int transcribe_command(const LoadOptions& model, const TranscribeFlags& flags, Terminal& terminal);
int align_command(const LoadOptions& model, TranscribeFlags flags, const std::string& text, Terminal& terminal);
int chat_command(const LoadOptions& model, const ChatFlags& flags, Terminal& terminal);
int speak_command(const LoadOptions& model, const SpeakFlags& flags, Terminal& terminal);
int talk_command(const server::Settings& settings, const TalkFlags& flags, Terminal& terminal);
int add_voice_command(const LoadOptions& model, const VoiceFlags& flags, Terminal& terminal);
int list_voices_command(Terminal& terminal);
int remove_voice_command(const std::string& name, Terminal& terminal);
int export_command(const LoadOptions& model, const ExportFlags& flags, Terminal& terminal);
int pull_command(const LoadOptions& model, Terminal& terminal);
int list_command(Terminal& terminal);
int remove_command(const std::string& given, bool only_packed, Terminal& terminal);
int convert_command(const LoadOptions& model, const std::string& output, Terminal& terminal);
int devices_command(Terminal& terminal);
int info_command(const LoadOptions& model, bool lists_tensors, Terminal& terminal);
int trace_command(const LoadOptions& model, const TraceFlags& flags, Terminal& terminal);
int bench_command(const LoadOptions& model, const BenchFlags& flags, Terminal& terminal);

}  // namespace gloam::cli
