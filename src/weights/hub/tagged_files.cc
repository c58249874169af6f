#include "weights/hub/tagged_files.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/system.h"
#include "weights/hub/gguf_choices.h"

namespace gloam {
namespace {

constexpr Index kHeaderPartBytes = 100'000'000;  // A large GGUF's first part often holds only its settings.
constexpr Index kMaxCardBytes = 50'000'000;

// Finds a tag's file in a snapshot's folder.
using Finder = std::optional<fs::path>(const fs::path& snapshot, const std::string& tag, bool exactly);

std::optional<fs::path> gguf_in(const fs::path& snapshot, const std::string& tag, bool exactly) {
  std::map<std::string, Index> files;
  std::error_code absent;
  for (const fs::path& path : fs::recursive_directory_iterator(snapshot, absent)) {
    if (fs::is_regular_file(path, absent)) files[path.lexically_relative(snapshot)] = 0;
  }
  const std::optional<GgufChoice> choice = find_choice(gguf_choices(files), tag, exactly);
  return choice ? std::optional(snapshot / *choice->parts.begin()) : std::nullopt;
}

std::optional<fs::path> voice_in(const fs::path& snapshot, const std::string& tag, bool /*exactly*/) {
  std::error_code absent;
  for (const fs::path& path : fs::recursive_directory_iterator(snapshot, absent)) {
    if (path.filename() == tag + ".onnx" && fs::exists(path) && fs::exists(path.string() + ".json")) return path;
  }
  return std::nullopt;
}

// Nothing if the hub must be asked.
std::optional<fs::path> cached_file(const Repository& repository, Finder find) {
  const HubRequest& request = repository.request();
  const bool is_online = repository.offline_cause().empty();
  if (request.refresh && is_online) return std::nullopt;
  const auto file_at = [&](const std::optional<std::string>& commit, bool exactly) {
    return commit ? find(repository.snapshot(*commit), request.tag, exactly) : std::nullopt;
  };
  // A tag that only nearly matches what is cached may match another file exactly, unless the hub has said otherwise.
  const std::optional<fs::path> file = file_at(repository.cached_commit(), /*exactly=*/is_online);
  return file ? file : file_at(repository.commit_of_tag(), /*exactly=*/false);
}

// Each voice has the licence of the recordings that it was trained on, which its card states.
void state_licence(Repository& repository, const Listing& listing, const std::string& voice, Watcher& watcher) {
  const std::string card = fs::path(voice).replace_filename("MODEL_CARD");
  std::string licence = "see its card";
  if (listing.has(card)) {
    repository.fetch_files(listing.commit, {card});
    const std::string text = read_file(repository.snapshot(listing.commit) / card, kMaxCardBytes);
    if (const std::size_t at = text.find("License: "); at != std::string::npos)
      licence = text.substr(at + 9, text.find('\n', at) - at - 9);
  }
  watcher.note(fmt::format("the licence of {}: {} ({}/{}/blob/main/{})", repository.request().tag, licence,
                           repository.settings().endpoint, repository.request().id, card));
}

}  // namespace

fs::path fetch_gguf(Repository& repository) {
  const HubRequest& request = repository.request();
  repository.expect_needed_kind(/*in_parts=*/false);
  if (const std::optional<fs::path> file = cached_file(repository, gguf_in)) return *file;
  repository.expect_online();

  const Listing listing = repository.list(request.revision, /*with_sizes=*/true);
  const fs::path snapshot = repository.snapshot(listing.commit);
  const std::vector<GgufChoice> choices = gguf_choices(listing.files);
  const std::optional<GgufChoice> choice = find_choice(choices, request.tag, /*exactly=*/false);
  if (!choice) fail_with_ggufs(repository, listing, fmt::format("has no GGUF file {:?}", request.tag));
  const auto is_here = [&](const std::string& part) { return fs::exists(snapshot / part); };
  if (request.leaves_shards && !std::ranges::all_of(choice->parts, is_here)) {
    fail("{0}:{1} is not downloaded. It takes {2}; `gloam pull {0}:{1}` fetches it", request.id, choice->tag,
         format_bytes(choice->bytes));
  }
  if (choice->is_unquantized()) {
    const std::optional<GgufChoice> smaller = find_choice(choices, "Q4_K_M", /*exactly=*/false);
    repository.warn_of_size(smaller ? std::optional(request.id + ":" + smaller->tag) : std::nullopt);
  }
  const std::string first = *choice->parts.begin();
  repository.fetch_files(listing.commit, choice->first_bytes < kHeaderPartBytes ? std::set{first} : choice->parts);
  if (request.check_gguf) request.check_gguf(snapshot / first);
  repository.fetch_files(listing.commit, choice->parts);
  repository.record_tags(listing.commit, {request.tag, choice->tag});
  return snapshot / first;
}

fs::path fetch_voice(Repository& repository, Watcher& watcher) {
  const HubRequest& request = repository.request();
  if (const std::optional<fs::path> file = cached_file(repository, voice_in)) return *file;
  repository.expect_online();

  const Listing listing = repository.list(request.revision);
  const auto names = std::views::keys(listing.files);
  const auto found = std::ranges::find_if(
      names, [&](const fs::path& name) { return name.filename() == request.tag + ".onnx" && stays_inside(name); });
  if (found == names.end()) fail_with_voices(repository, listing, fmt::format("has no voice {:?}", request.tag));
  const std::string& voice = *found;
  state_licence(repository, listing, voice, watcher);
  repository.fetch_files(listing.commit, {voice, voice + ".json"});
  repository.record_tags(listing.commit, {request.tag});
  return repository.snapshot(listing.commit) / voice;
}

void fail_with_ggufs(const Repository& repository, const Listing& listing, std::string_view problem) {
  const HubRequest& request = repository.request();
  const std::vector<GgufChoice> choices = gguf_choices(listing.files);
  if (choices.empty()) fail("{} publishes no whole model as GGUF", request.id);
  make_folders(repository.settings().cache);
  const auto disk = static_cast<Index>(fs::space(repository.settings().cache).available);
  fail<ChoiceNeeded>("{} {}. Choose one of these:{}", request.id, problem,
                     describe_choices(choices, request.id, request.memory.value_or(available_memory()), disk));
}

void fail_with_voices(const Repository& repository, const Listing& listing, std::string_view problem) {
  const std::string& id = repository.request().id;
  std::string voices;
  for (const fs::path name : std::views::keys(listing.files)) {
    if (name.extension() == ".onnx") voices += fmt::format("\n  {}:{}", id, name.stem().string());
  }
  if (voices.empty()) fail("{} publishes no Piper voice", id);
  fail<ChoiceNeeded>("{} {}. Choose one of these:{}", id, problem, voices);
}

}  // namespace gloam
