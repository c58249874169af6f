// GLM-5: latent attention over the keys that an indexer selects, a mixture of experts, and one more layer that drafts.
// GLM-4.7-Flash is the same without the indexer.
#pragma once

#include "models/model.h"

namespace gloam {

ModelFacts glm5_facts(const Json& config);
void record_glm5(const Checkpoint& checkpoint, Model& model);

}  // namespace gloam
