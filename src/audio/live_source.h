// Reads live sound on a thread of its own, so that none is lost while a model is at work.
#pragma once

#include <functional>
#include <memory>

#include "audio/source.h"
#include "base/watcher.h"

namespace gloam {

// `open` is called on that thread, with a watcher for it. What it throws, the first read() throws.
std::unique_ptr<AudioSource> read_in_background(std::function<std::unique_ptr<AudioSource>(Watcher&)> open,
                                                Watcher& watcher);

}  // namespace gloam
