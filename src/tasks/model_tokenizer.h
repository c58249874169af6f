// A model's tokenizer, from whichever of its files holds it.
#pragma once

#include "runtime/open_model.h"
#include "text/tokenizer.h"

namespace gloam {

Tokenizer read_tokenizer(const OpenModel& model);

}  // namespace gloam
