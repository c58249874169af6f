#include "cli/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/input.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

bool standard_input_was_read = false;

std::string with_plain_lines(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  std::string plain;
  while (!text.empty()) {
    // Files that were joined have a mark each.
    while (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    plain += text.substr(0, end);
    text.remove_prefix(end);
    if (text.empty()) break;
    // CRLF that has passed through Windows' text mode again has a second CR.
    text.remove_prefix(text.starts_with("\r\r\n") ? 3 : text.starts_with("\r\n") ? 2 : 1);
    plain += '\n';
  }
  return plain;
}

}  // namespace

bool is_standard_input(const std::string& file) {
  struct stat named{};
  struct stat input{};
  return file == "-" ||
         (stat(file.c_str(), &named) == 0 && !S_ISREG(named.st_mode) && fstat(STDIN_FILENO, &input) == 0 &&
          named.st_dev == input.st_dev && named.st_ino == input.st_ino);
}

bool has_read_standard_input() { return standard_input_was_read; }

std::string input_name(const std::string& file) { return file == "-" ? "standard input" : file; }

void expect_one_standard_input(std::span<const std::string> files) {
  if (std::ranges::count_if(files, is_standard_input) > (standard_input_was_read ? 0 : 1))
    fail<UsageError>("standard input can be read only once; give one of the inputs in another way");
}

std::string read_bytes(const std::string& file, Index max_bytes, Watcher& watcher) {
  expect_one_standard_input({&file, 1});
  standard_input_was_read |= is_standard_input(file);
  // A socket cannot be opened again by its name, nor can a FIFO whose writer has left.
  return is_standard_input(file) ? read_input(STDIN_FILENO, input_name(file), max_bytes, watcher)
                                 : read_input(file, max_bytes, watcher);
}

std::string read_text(const std::string& file, Index max_bytes, Watcher& watcher) {
  const std::string bytes = read_bytes(file, max_bytes, watcher);
  expect_utf8(bytes, input_name(file));
  // English in UTF-16 would otherwise pass, as letters with a gap after each.
  if (const std::size_t at = bytes.find('\0'); at != std::string::npos)
    fail("{} is not UTF-8 text (byte {} is zero); save it as UTF-8", input_name(file), at + 1);
  return with_plain_lines(bytes);
}

std::string text_argument(std::string_view value) {
  // The shell's $(...) drops a file's last line ends, but stops at the first CR that it meets.
  if (value.ends_with('\r')) value = value.substr(0, value.find_last_not_of("\r\n") + 1);
  return with_plain_lines(value);
}

std::vector<std::string> list_argument(std::string_view value, std::string_view what) {
  static const Pattern kItem(R"((?:\x1B\[[0-9;]*+|[^,，、;；\t\n])++)");  // A colour code may hold a semicolon.
  expect_utf8(value, what);
  std::vector<std::string> items;
  kItem.replace(to_nfc(text_argument(value)), [&](Groups item) {
    items.emplace_back(item[0]);
    return "";
  });
  return items;
}

}  // namespace gloam::cli
