// What a shell can offer for the word that is being typed.
#pragma once

#include <CLI/CLI.hpp>
#include <span>

namespace gloam::cli {

// `words` follow the program's name, and the last is unfinished. Nothing means that the shell should offer files.
std::vector<std::string> completions(const CLI::App& program, std::span<const std::string> words);

// Throws for a word that is neither a command nor a flag, and names the command that may have been meant.
void expect_command(const CLI::App& app, std::string_view word);

}  // namespace gloam::cli
