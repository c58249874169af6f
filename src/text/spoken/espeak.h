// Phonemes from the espeak-ng program. Its licence is the GPL, so it is run and not linked.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/watcher.h"

namespace gloam {

// Each sentence in IPA, decomposed, with the marks that end its clauses. `voice` is espeak-ng's name for a language.
// The sentences may add up to about 20 kB, which is what fits in the pipes.
std::vector<std::string> phonemes_of(std::span<const std::string> sentences, const std::string& voice,
                                     Watcher& watcher);

}  // namespace gloam
