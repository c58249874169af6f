// libFuzzer's way in: fuzzer --TARGET [libFuzzer's arguments]. It writes in the current folder.
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "base/json_shape.h"
#include "targets.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace gloam::fuzz {
namespace {

using nlohmann::json;

Target chosen = nullptr;

void list_values(json& value, std::vector<json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (json& member : value) list_values(member, values);
}

// Changing bytes seldom leaves a text JSON, so this changes one value instead.
void change_a_value(json& document, std::minstd_rand& random) {
  static const json kOddValues = json::parse(
      R"([0, 1, 2, 3, -1, 255, 1024, 4096, 65537, 16777216, 2147483647, 4294967296, 281474976710656,
          9223372036854775807, 0.5, 1e39, -1e308, true, false, null, "", "..", "/", [], {}, [[]], [0]])");
  std::vector<json*> values;
  list_values(document, values);
  json& value = *values[random() % values.size()];
  const json other = random() % 2 == 0 ? *values[random() % values.size()] : kOddValues[random() % kOddValues.size()];
  if (value.is_structured() && !value.empty() && random() % 2 == 0) {
    value.erase(std::next(value.begin(), static_cast<Index>(random() % value.size())));
  } else if (value.is_array() && random() % 2 == 0) {
    value.push_back(other);
  } else {
    value = other;
  }
}

}  // namespace
}  // namespace gloam::fuzz

using namespace gloam::fuzz;

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const auto& [name, target] : targets()) {
    if (*count > 1 && (*arguments)[1] == fmt::format("--{}", name)) chosen = target;
  }
  if (chosen == nullptr) gloam::fail("name a target first, such as --gguf");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  chosen({reinterpret_cast<const char*>(data), size}, ".");
  return 0;
} catch (const gloam::Error&) {
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (random() % 3 == 0 || !gloam::fault_in_json(text).empty()) return LLVMFuzzerMutate(data, size, room);
  json document = json::parse(text);
  change_a_value(document, random);
  return document.dump().copy(reinterpret_cast<char*>(data), room);
}
