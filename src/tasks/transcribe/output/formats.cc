#include "tasks/transcribe/output/formats.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/ascii.h"

namespace gloam {
namespace {

std::string extension_of(const fs::path& path) {
  const std::string extension = ascii_lower(path.extension().string());
  return extension == ".jsonl" || extension == ".ndjson" ? ".json" : extension;
}

}  // namespace

const NamedFormat* format_named(std::string_view name) {
  const auto* found = std::ranges::find(kTranscriptFormats, name, &NamedFormat::name);
  return found == kTranscriptFormats.end() ? nullptr : found;
}

const NamedFormat* format_of_extension(const fs::path& path) {
  const auto* found = std::ranges::find(kTranscriptFormats, extension_of(path), &NamedFormat::extension);
  return found == kTranscriptFormats.end() ? nullptr : found;
}

void warn_of_misleading_extension(const fs::path& path, const NamedFormat& format, Watcher& watcher) {
  // There are too many formats to list, so these are the extensions that promise none.
  constexpr auto kNeutral = std::to_array<std::string_view>({".txt", ".text", ".md", ".log", ".out", ".tmp"});
  const std::string extension = extension_of(path);
  const bool is_number = extension.find_first_not_of(".0123456789") == std::string::npos;  // Or there is none.
  if (is_number || extension == format.extension || std::ranges::count(kNeutral, extension) > 0) return;
  std::set<std::string_view> known;
  for (const NamedFormat& each : kTranscriptFormats) known.insert(each.extension);
  watcher.warn(fmt::format("{} will hold {}, whatever its extension suggests; the formats are {}", path.string(),
                           format.description, fmt::join(known, ", ")));
}

}  // namespace gloam
