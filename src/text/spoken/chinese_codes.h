// Digits in Chinese text that name something and count nothing, and so are read one by one: telephones, short years,
// trains, flights, rooms and models.
#pragma once

#include <string>
#include <string_view>

namespace gloam::chinese {

// Leaves every other number as it is.
std::string spell_codes(std::string_view text);

}  // namespace gloam::chinese
