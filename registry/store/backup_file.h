#pragma once

// A backup is a text file. The first line names the format. Each record is one line: the key as a JSON string, a tab
// and the value. The last line has the SHA-256 checksum of all preceding lines.

#include "registry/store/store.h"

namespace slicewatch {

inline constexpr std::string_view kBackupHeader = "slicewatch backup, format ";

std::string encode_backup(const std::vector<Store::Write>& records);
// Throws InputError, or FatalStoreError for a newer format. Verifies the checksum before it calls `visit`.
void decode_backup(std::string_view text, const Store::Visitor& visit);

}  // namespace slicewatch
