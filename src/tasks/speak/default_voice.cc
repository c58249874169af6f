#include "base/embedded.h"
#include "tasks/speak/voice.h"

namespace gloam {

GLOAM_EMBED(sample_recording, "examples/dusk.flac")

Voice default_voice() {
  return {.name = "default",
          .recording = std::string(sample_recording()),
          .file_name = "dusk.flac",
          .end = 7.2,
          .transcript =
              "The light is fading over the harbor, and the last boats are coming home. Soon the first stars will "
              "appear above the hills."};
}

}  // namespace gloam
