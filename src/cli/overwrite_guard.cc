#include "cli/overwrite_guard.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/inputs.h"
#include "text/pattern.h"
#include "text/unicode.h"
#include "weights/checkpoint.h"

namespace gloam::cli {
namespace {

// GLM-TTS and packages keep their parts in subfolders.
constexpr int kDeepestModelFile = 2;

// Transcripts and traces are also .json, .txt and .safetensors, so those go by their whole names.
bool is_named_as_model_file(const fs::path& path) {
  static const Pattern kName(
      R"(\.(?:bin|data|gguf|jinja|model|onnx|pt|ya?ml)\z|(?:config|\.index)\.json\z|\A(?:)"
      R"((?:added_tokens|audio_processor|chat_template|gloam_package|normalizer|special_tokens_map|tokenizer|vocab)\.json|)"
      R"(merges\.txt|(?:model(?:-[0-9].*)?|out-.*)\.safetensors)\z)");
  return kName.occurs_in(repair_utf8(path.filename().string()));
}

std::vector<fs::path> files_of_folder(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const std::string& name : weight_files(folder)) files.push_back(folder / name);
  const auto options = fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(folder, options); entry != fs::end(entry); ++entry) {
    if (entry.depth() == kDeepestModelFile) entry.disable_recursion_pending();
    if (is_named_as_model_file(entry->path())) files.push_back(entry->path());
  }
  return files;
}

std::vector<fs::path> parts_of_gguf(const fs::path& file) {
  static const Pattern kPartNumber(R"([0-9]{5}(?=-of-[0-9]{5}\.gguf\z))");
  const auto without_number = [](const fs::path& path) {
    return kPartNumber.replace(repair_utf8(path.filename().string()), [](Groups) { return ""; });
  };
  std::vector<fs::path> parts = {file};
  std::error_code unlisted;
  for (const fs::path& other : fs::directory_iterator(fs::absolute(file).parent_path(), unlisted)) {
    if (without_number(other) == without_number(file)) parts.push_back(other);
  }
  return parts;
}

}  // namespace

OverwriteGuard::OverwriteGuard(std::vector<fs::path> outputs) : outputs_(std::move(outputs)) {
  for (const fs::path& output : outputs_) {
    if (struct stat status{}; stat(output.c_str(), &status) == 0 && S_ISREG(status.st_mode))
      replaced_.emplace(std::pair(status.st_dev, status.st_ino), output);
  }
}

void OverwriteGuard::protect(const std::string& file, std::string_view role) const {
  struct stat status{};
  if ((file == "-" ? fstat(STDIN_FILENO, &status) : stat(file.c_str(), &status)) != 0) return;
  if (const auto found = replaced_.find({status.st_dev, status.st_ino}); found != replaced_.end()) {
    fail<UsageError>("writing {} would overwrite {} ({}); choose another -o", found->second.string(), role,
                     input_name(file));
  }
}

void OverwriteGuard::protect_model(const fs::path& model) const {
  if (!replaced_.empty()) {
    for (const fs::path& file : fs::is_directory(model) ? files_of_folder(model) : parts_of_gguf(model))
      protect(file, "a file of the model");
  }
  for (const fs::path& output : outputs_) {
    std::error_code absent;
    if (is_named_as_model_file(output) && fs::equivalent(fs::absolute(output).parent_path(), model, absent))
      fail<UsageError>("{} would be taken for a file of the model; choose another -o", output.string());
  }
}

void expect_resolvable(const fs::path& output) {
  fs::path folder = ".";
  for (const fs::path& part : output) {
    if (part == ".." && !fs::is_directory(folder))
      fail<UsageError>("cannot write {}: there is no folder {}", output.string(), folder.lexically_normal().string());
    folder /= part;
  }
  if (std::error_code absent; fs::equivalent(output.parent_path(), "/dev/fd", absent) && !fs::exists(output))
    fail<UsageError>("cannot write {}: that descriptor is not open", output.string());
}

}  // namespace gloam::cli
