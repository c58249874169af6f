// The families that gloam runs, and the way from a model's files to its own.
#pragma once

#include <span>

#include "models/model.h"

namespace gloam {

std::span<const Family> families();

// The family without a config.json of which the files hold a landmark. Null if there is none.
const Family* family_of_parts(const ModelFiles& files);

// Each of the rest throws, naming it, for an architecture that gloam lacks.
const GgufDialect& dialect_of(const Gguf& gguf);

// Reads no tensors.
ModelFacts read_facts(const ModelFiles& files);

Model describe_model(ModelFiles& files);

}  // namespace gloam
