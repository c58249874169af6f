// Files that lie in the program, so that gloam needs none beside it.
#pragma once

#include <string_view>

// Defines a function `name` that gives the bytes of the file at `path` in the source tree. Use it in namespace gloam,
// and list the file under gloam_embeds() in src/CMakeLists.txt.
#define GLOAM_EMBED(name, path)                                                             \
  asm(".pushsection .rodata\n"                                                              \
      "gloam_" #name ": .incbin \"" GLOAM_SOURCE_FOLDER "/" path                            \
      "\"\n"                                                                                \
      "gloam_" #name                                                                        \
      "_end:\n"                                                                             \
      ".popsection");                                                                       \
  extern "C" [[gnu::visibility("hidden")]] const char gloam_##name[], gloam_##name##_end[]; \
  inline std::string_view name() { return {gloam_##name, gloam_##name##_end}; }
