#pragma once

#include "registry/store/revocations.h"
#include "registry/store/watermark.h"

namespace slicewatch {

// Wraps a Store to add and verify checksums, and to copy commit records and revocations to the state directory.
class CheckedStore final : public Store {
 public:
  CheckedStore(std::unique_ptr<Store> store, std::string name, Path state_dir, Watermark& watermark)
      : store_(std::move(store)), name_(std::move(name)), state_dir_(std::move(state_dir)), watermark_(watermark) {}

  // Throws DamagedStoreError if the records do not match the last commit, or that commit is older than the watermark.
  void load(const Visitor& visit) override {
    const std::int64_t watermark_sequence = watermark_.get_commit().sequence;
    store_->load(checksums_.make_verifier(visit));
    checksums_.verify_sum(name_);
    check_no_commit_lost(name_, checksums_.get_last_commit().sequence, watermark_sequence);
    watermark_.record_commit(checksums_.get_last_commit());
  }

  // The first commit to a store that is empty or in format 1 adds the commit record, even if `writes` is empty.
  void commit(const std::vector<Write>& writes) override {
    if (writes.empty() && checksums_.get_last_commit().sequence != 0) {
      watermark_.start_writeback();
      store_->commit({});
      return;
    }
    store_->commit(checksums_.add_checksums(writes));
    watermark_.record_commit(checksums_.get_last_commit());

    std::vector<std::string> revoked_digests;
    for (const Write& write : writes) {
      if (write.key.starts_with(kRevokedPrefix)) revoked_digests.push_back(write.key.substr(kRevokedPrefix.size()));
    }
    add_to_revocation_file(state_dir_, revoked_digests);
  }

 private:
  std::unique_ptr<Store> store_;
  std::string name_;
  Path state_dir_;
  Watermark& watermark_;
  RecordChecksums checksums_;
};

}  // namespace slicewatch
