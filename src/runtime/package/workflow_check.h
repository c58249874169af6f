// Whether a package's workflow is a well-typed program. Nothing is run.
#pragma once

#include "runtime/package/package_files.h"
#include "runtime/package/structure.h"

namespace gloam {

// For a workflow whose structure has been checked. Returns whether it generates tokens up to an EOS.
bool check_workflow(const Json& workflow, MetadataForm form, PackageFiles& files);

}  // namespace gloam
