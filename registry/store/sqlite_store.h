#pragma once

#include "os/files.h"
#include "registry/store/leadership.h"
#include "registry/store/store.h"

namespace slicewatch {

// Creates the database if it does not exist. A damaged, foreign or newer file is rejected without being modified.
std::unique_ptr<Store> open_sqlite_store(const Path& file,
                                         SharedLeadership leadership = std::make_shared<Leadership>());
// Like `open_sqlite_store`, but holds the write lock until the first commit.
std::unique_ptr<Store> open_sqlite_store_exclusive(const Path& file);
// Visits the readable rows of a damaged database, possibly more than once. Does not validate their contents.
void salvage_sqlite_records(const Path& file, const Store::Visitor& visit);
// Renames the database and its write-ahead log, and returns the new path. Throws std::system_error.
Path rename_damaged_database(const Path& file, WallTime now);

}  // namespace slicewatch
