// Notices damage to the files of gloam's disposable cache, which would otherwise give wrong results and no error.
//
// A file's checksum lies beside it, in NAME.sum. Reading gigabytes at every start would be slow, so the file is read
// again only if it has been written to, or once after each boot: then it has to come from the disk in any case.
#pragma once

#include "base/file.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace gloam {

void record_checksum(const fs::path& path, ThreadPool& pool, Watcher& watcher);

// For before the file is replaced, so that nobody takes the new one for a damaged old one.
void forget_checksum(const fs::path& path);

// False if the file or its checksum is absent. Also false, with a warning, if the two disagree.
//
// A caller that maps the file gives its `view`, and the file comes from the disk through that. Plain reads would leave
// it in the page cache in small pages, and every mapping would have those until the next boot.
bool is_intact(const fs::path& path, ThreadPool& pool, Watcher& watcher, const Pages& view = {});

}  // namespace gloam
