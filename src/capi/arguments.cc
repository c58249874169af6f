#include "capi/arguments.h"

#include <algorithm>

#include "text/unicode.h"

namespace gloam::capi {
namespace {

constexpr std::size_t kFieldBytes = 8;  // Of every field, so no struct has padding that a new one could land in.
constexpr std::size_t kLargestStruct = 4096;

}  // namespace

std::vector<std::string> read_texts(const char* const* texts, std::size_t count, std::string_view name) {
  std::vector<std::string> copies;
  for (std::size_t index = 0; index < count; ++index)
    expect_utf8(copies.emplace_back(required(required(texts, name)[index], name)), name);
  return copies;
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
