#include "weights/hub/gguf_choices.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "base/ascii.h"
#include "base/file.h"
#include "base/system.h"

namespace gloam {
namespace {

constexpr std::size_t kLongestName = 255;

}  // namespace

bool GgufChoice::is_unquantized() const {
  const std::string small = ascii_lower(tag);
  return small.ends_with("f16") || small.ends_with("f32");
}

std::vector<GgufChoice> gguf_choices(const std::map<std::string, Index>& files) {
  static const std::regex kName(R"(([\w./+-]*?)(?:-\d{5}-of-(\d{5}))?\.gguf)");
  static const std::regex kCompanion("mmproj|imatrix", std::regex::icase);
  static const std::regex kTag(R"([-._]((?:UD-)?(?:[IT]?Q\d\w*|B?F16|F32|MXFP4\w*))$)", std::regex::icase);
  std::map<std::string, std::pair<GgufChoice, std::size_t>> by_stem;  // With the number of parts that each should have.
  for (const auto& [name, size] : files) {
    std::smatch found;
    if (name.size() > kLongestName || !stays_inside(name) || !std::regex_match(name, found, kName) ||
        std::regex_search(name, kCompanion)) {
      continue;
    }
    auto& [choice, count] = by_stem[found[1]];
    if (choice.parts.empty()) choice.first_bytes = size;
    choice.parts.insert(name);
    choice.bytes += size;
    count = found[2].matched ? std::stoul(found[2]) : 1;
  }
  const auto tag_of = [](const std::string& stem) {
    std::smatch found;
    return std::regex_search(stem, found, kTag) ? found.str(1) : stem;
  };
  std::map<std::string, int> uses;
  for (const auto& [stem, entry] : by_stem) ++uses[ascii_lower(tag_of(stem))];
  std::vector<GgufChoice> choices;
  for (auto& [stem, entry] : by_stem) {
    entry.first.tag = uses[ascii_lower(tag_of(stem))] == 1 ? tag_of(stem) : stem;
    if (entry.first.parts.size() == entry.second) choices.push_back(std::move(entry.first));
  }
  std::ranges::stable_sort(choices, {}, &GgufChoice::bytes);
  return choices;
}

std::optional<GgufChoice> find_choice(const std::vector<GgufChoice>& choices, std::string_view tag, bool exactly) {
  const std::string wanted = ascii_lower(tag);
  for (const GgufChoice& choice : choices) {
    const std::string first = ascii_lower(*choice.parts.begin());
    if (ascii_lower(choice.tag) == wanted || first == wanted || first == wanted + ".gguf" ||
        first.starts_with(wanted + "-00001-of-")) {
      return choice;
    }
  }
  return exactly ? std::nullopt : find_choice(choices, "ud-" + wanted, /*exactly=*/true);
}

std::string describe_choices(const std::vector<GgufChoice>& choices, const std::string& id, Index memory, Index disk) {
  std::size_t width = 0;
  for (const GgufChoice& choice : choices) width = std::max(width, choice.tag.size());
  std::string text;
  for (const GgufChoice& choice : choices) {
    const char* fit = choice.bytes > disk             ? "too large for the disk"
                      : choice.bytes > memory / 5 * 4 ? "larger than memory; only experts can stream from disk"
                                                      : "fits in memory";
    text += fmt::format("\n  {}:{:{}}  {:>8}  {}", id, choice.tag, width, format_bytes(choice.bytes), fit);
  }
  return text;
}

}  // namespace gloam
