#pragma once

// The commands `backup`, `restore` and `reset`. They work whether or not registries are running. A `file` of "-" is
// standard output or standard input.

#include "registry/server/settings.h"

namespace slicewatch {

void write_backup(const RegistrySettings& settings, const Path& file);
// Without `can_replace`, rejects a store that has fleet data or cannot be opened.
void restore_backup(const RegistrySettings& settings, const Path& file, bool can_replace);
// Accepts any data loss in the store, and keeps the intact records.
void reset_store(const RegistrySettings& settings);

}  // namespace slicewatch
