#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "util/error.h"
#include "util/text.h"
#include "util/time.h"

namespace slicewatch {

// The format version of the keys and records in records.h, which every store records. A store in a newer format is
// rejected without being modified. A store in an older format is migrated by the first commit.
inline constexpr int kStoreFormat = 2;

class StoreError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The store is damaged or incompatible, so a retry cannot succeed. The store has not been modified.
class FatalStoreError : public StoreError {
 public:
  using StoreError::StoreError;
};

// Stored data is missing or corrupt. `problem` is a sentence that names the store.
class DamagedStoreError : public FatalStoreError {
 public:
  explicit DamagedStoreError(std::string_view problem)
      : FatalStoreError(fmt::format(
            "{}. The store has not been modified. To recover, run `slicewatch-registry restore BACKUP --replace`, or "
            "`slicewatch-registry reset`, which keeps the intact records. After either, fences continue to increase",
            problem)) {}
};

// Throws FatalStoreError unless this version can read `format`.
inline void check_store_format(std::string_view store_name, std::string_view format) {
  for (int supported_format = 1; supported_format <= kStoreFormat; ++supported_format) {
    if (format == std::to_string(supported_format)) return;
  }
  throw FatalStoreError(fmt::format("{} has format {}, and this version reads up to format {}: upgrade the registry",
                                    store_name, escape_and_truncate(format, 20), kStoreFormat));
}

// The key prefixes of the records that a standby also loads.
inline constexpr std::array kCredentialPrefixes{"token/", "secret/", "revoked/"};

// The key of the CommitRecord. See checksums.h.
inline constexpr std::string_view kCommitKey = "commit";

// A restore increments this counter. A registry on SQLite polls the counter, and reloads its state when it changes.
inline constexpr const char* kRestoresCounter = "restores";
inline constexpr Millis kRestorePollInterval{250};

// A durable key-value store. Calls block and throw StoreError. Not thread-safe.
class Store {
 public:
  struct Write {
    std::string key;
    std::optional<std::string> value;  // nullopt deletes the key
  };
  using Visitor = std::function<void(std::string_view key, std::string_view value)>;

  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  // Visits every record. An InputError from `visit` is rethrown as a DamagedStoreError.
  virtual void load(const Visitor& visit) = 0;
  // Applies `writes`, whose keys must be distinct, atomically and durably. After an exception, either all or none are
  // applied. If another process has taken over the store, writes nothing and ends the Leadership; a call with empty
  // `writes` may also detect that.
  virtual void commit(const std::vector<Write>& writes) = 0;
};

// Returns a visitor that calls `visit`, and rethrows an InputError as a DamagedStoreError that names the record.
inline Store::Visitor wrap_record_errors(const std::string& store_name, const Store::Visitor& visit) {
  return [=](std::string_view key, std::string_view value) {
    try {
      visit(key, value);
    } catch (const InputError& error) {
      throw DamagedStoreError(fmt::format("{} is damaged: record {}: {}", store_name, quote_text(key), error.what()));
    }
  };
}

}  // namespace slicewatch
