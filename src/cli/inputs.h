// The files and the text that a call gives.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/types.h"
#include "base/watcher.h"

namespace gloam::cli {

// True for "-", and for any other name of the pipe, socket or terminal that stdin is, such as /dev/stdin.
bool is_standard_input(const std::string& file);
bool has_read_standard_input();

// What messages call the file.
std::string input_name(const std::string& file);

// Whatever read it second would find it empty.
void expect_one_standard_input(std::span<const std::string> files);

std::string read_bytes(const std::string& file, Index max_bytes, Watcher& watcher);

// The text as its editor showed it: UTF-8 with no byte-order mark, and lines that end in LF.
std::string read_text(const std::string& file, Index max_bytes, Watcher& watcher);

// The same for a flag's value, which may be a file's content, as in --system "$(cat FILE)".
std::string text_argument(std::string_view value);

// The items of a list that is typed with commas, or kept in a file with one to a line.
std::vector<std::string> list_argument(std::string_view value, std::string_view what);

}  // namespace gloam::cli
