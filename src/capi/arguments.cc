#include "capi/arguments.h"

#include <algorithm>

#include "text/unicode.h"

namespace gloam::capi {
namespace {

constexpr std::size_t kFieldBytes = 8;  // Of every field, so no struct has padding that a new one could land in.
constexpr std::size_t kLargestStruct = 4096;

}  // namespace

void Fields::add(const char* name, const char* text) {
  if (text != nullptr) texts_.emplace_back(name, text);
}

void Fields::add_each(const char* name, const char* const* texts, std::size_t count, std::string_view item) {
  for (std::size_t index = 0; index < count; ++index) {
    add(name, required(required(texts, item)[index], item));
    expect_utf8(texts[index], item);
  }
}

void Fields::set(const Options& options, const gloam_option* named, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    const gloam_option& option = required(named, "the list of named options")[index];
    add(required(option.name, "an option's name"), required(option.value, "an option's value"));
  }
  set_options(options, texts_);
}

void copy_sized(const void* given, void* known, std::size_t known_size, std::string_view name) {
  const std::size_t size = *static_cast<const std::size_t*>(given);
  if (size == 0 || size % kFieldBytes != 0 || size > kLargestStruct)
    fail<UsageError>("the size field of {} is {}; set it to the struct's sizeof", name, size);
  const std::string_view bytes(static_cast<const char*>(given), size);
  if (bytes.find_first_not_of('\0', known_size) != std::string_view::npos)
    fail<UsageError>("{} sets a field that gloam " GLOAM_VERSION " does not have; update the library", name);
  bytes.copy(static_cast<char*>(known), known_size);
}

}  // namespace gloam::capi
