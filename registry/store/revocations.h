#pragma once

// The digests of permanently revoked tokens and keys. They are kept in the store and in a file in each state directory,
// so that they survive the loss of the store.

#include "registry/state/write_batch.h"
#include "registry/store/secret_files.h"

namespace slicewatch {

// Returns the changes that record the digests of `secrets` and revoke the replaced entries of `stored_digests`.
WriteBatch revoke_replaced_secrets(const Digests& stored_digests, const Secrets& secrets);

// Removes each revoked token from `records`, and replaces each revoked secret with its entry in `current_secrets`.
// Returns the names of the removed tokens and the replaced secrets.
std::vector<std::string> apply_revocations(WriteBatch& records, const Secrets& current_secrets);

// Returns no digests if the file does not exist. Skips invalid lines.
Digests read_revocation_file(const Path& state_dir);
// A failure is logged.
void add_to_revocation_file(const Path& state_dir, const std::vector<std::string>& hex_digests);

}  // namespace slicewatch
