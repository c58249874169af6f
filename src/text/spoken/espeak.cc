#include "text/spoken/espeak.h"

#include <sstream>

#include "base/child_process.h"
#include "base/error.h"
#include "base/input.h"
#include "text/pattern.h"
#include "text/spoken/clauses.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr Index kMostOutputBytes = 10'000'000;

// The program drops punctuation, and answers a line with any number of lines. So each clause is followed by this one,
// which is also sent first to learn how it comes back.
constexpr std::string_view kSeparator = "xq zx qz xq\n";

std::string run_espeak(const std::string& lines, const std::string& voice, Watcher& watcher) {
  // It makes the sound even when it is quiet, so fast speech is less work. From 450 words a minute, it is more again.
  ChildProcess espeak({"espeak-ng", "-q", "--ipa", "-s", "440", "-b", "1", "-v", voice}, "a Piper voice", "espeak-ng");
  espeak.write(lines, watcher);
  espeak.end_input();
  const std::string output = read_input(espeak.output(), "the output of espeak-ng", kMostOutputBytes, watcher);
  if (!espeak.wait(watcher) || output.empty())
    fail("espeak-ng could not read the language {:?}; `espeak-ng --voices` lists those that it has", voice);
  return repair_utf8(output);
}

}  // namespace

std::vector<std::string> phonemes_of(std::span<const std::string> sentences, const std::string& voice,
                                     Watcher& watcher) {
  static const Pattern kOwnPhonemes(R"(\[(?=\[))");  // It would take what follows [[ for phonemes.
  static const Pattern kLanguageSwitch(R"(\([^)]*+\))");
  std::string lines(kSeparator);
  for (const std::string& sentence : sentences) {
    for (const Clause& clause : clauses_of(sentence))
      lines += fmt::format("{}\n{}", kOwnPhonemes.replace(on_one_line(clause.text), [](Groups) { return "[ "; }),
                           kSeparator);
  }
  std::istringstream output(run_espeak(lines, voice, watcher));
  std::string separator;
  std::getline(output, separator);
  std::vector<std::string> all;
  for (const std::string& sentence : sentences) {
    std::string phonemes;
    for (const Clause& clause : clauses_of(sentence)) {
      for (std::string line; std::getline(output, line) && line != separator;) {
        if (!trim(line).empty())
          phonemes += (phonemes.empty() || phonemes.back() == ' ' ? "" : " ") + std::string(trim(line));
      }
      if (clause.mark != 0) phonemes += fmt::format("{}{}", clause.mark, clause.ends_sentence ? "" : " ");
    }
    all.push_back(to_nfd(kLanguageSwitch.replace(phonemes, [](Groups) { return ""; })));
  }
  return all;
}

}  // namespace gloam
