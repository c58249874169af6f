#include "tasks/speak/voice.h"

// The recording lies in the program, so that gloam needs no file beside it.
asm(".pushsection .rodata\n"
    "gloam_default_voice: .incbin \"" GLOAM_DEFAULT_VOICE
    "\"\n"
    "gloam_default_voice_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char gloam_default_voice[], gloam_default_voice_end[];

namespace gloam {

Voice default_voice() {
  return {.name = "default",
          .recording = {gloam_default_voice, gloam_default_voice_end},
          .file_name = "dusk.flac",
          .end = 7.2,
          .transcript =
              "The light is fading over the harbor, and the last boats are coming home. Soon the first stars will "
              "appear above the hills."};
}

}  // namespace gloam
