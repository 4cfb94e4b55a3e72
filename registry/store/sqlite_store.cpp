#include "registry/store/sqlite_store.h"

#include <sqlite3.h>

#include "os/log.h"

namespace slicewatch {
namespace {

constexpr int kApplicationId = 0x736c6377;  // "slcw"

[[noreturn]] void throw_damaged_database(const Path& file, std::string_view cause) {
  throw DamagedStoreError(fmt::format("the database {} is damaged: {}", file.string(), cause));
}

// Returns a suffix for SQLite's message, which is usually only "disk I/O error".
std::string describe_system_error(const Path& file, int error_number) {
  std::error_code error;
  const auto space = std::filesystem::space(std::filesystem::absolute(file).parent_path(), error);
  constexpr std::uintmax_t kMinFreeBytes = 64 << 10;
  if (!error && space.available < kMinFreeBytes) return ": the file system is full; free some space";
  return error_number == 0 ? "" : ": " + std::generic_category().message(error_number);
}

class Database {
 public:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  explicit Database(Path file) : file_(std::move(file)) {
    sqlite3* raw_handle = nullptr;
    const int result =
        sqlite3_open_v2(file_.c_str(), &raw_handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(raw_handle);
    check_result(result);
    sqlite3_busy_timeout(raw_handle, 1000);
  }

  sqlite3* get_handle() const { return handle_.get(); }
  void execute_sql(const std::string& sql) const {
    check_result(sqlite3_exec(get_handle(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  Statement prepare_statement(const char* sql) const {
    sqlite3_stmt* statement = nullptr;
    check_result(sqlite3_prepare_v2(get_handle(), sql, -1, &statement, nullptr));
    return {statement, sqlite3_finalize};
  }

  // Executes `statement`, and returns true if it produced a row.
  bool fetch_row(const Statement& statement) const { return check_result(sqlite3_step(statement.get())) == SQLITE_ROW; }

  static std::string_view get_column(const Statement& statement, int index) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement.get(), index));
    return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement.get(), index))};
  }

  std::string query_text(const std::string& sql) const {
    const Statement statement = prepare_statement(sql.c_str());
    return fetch_row(statement) ? std::string(get_column(statement, 0)) : "";
  }

  // `sql` must select a key and a value.
  void visit_rows(const char* sql, const Store::Visitor& visit) const {
    for (const Statement rows = prepare_statement(sql); fetch_row(rows);)
      visit(get_column(rows, 0), get_column(rows, 1));
  }

  void set_checkpoint_on_close(bool is_enabled) const {
    sqlite3_db_config(get_handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_enabled ? 0 : 1, nullptr);
  }

 private:
  int check_result(int result) const {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return result;
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
      throw_damaged_database(file_, sqlite3_errmsg(get_handle()));
    const bool is_io_error = result == SQLITE_IOERR || result == SQLITE_CANTOPEN;
    throw StoreError(fmt::format("{}: {}{}", file_.string(), sqlite3_errmsg(get_handle()),
                                 is_io_error ? describe_system_error(file_, sqlite3_system_errno(get_handle())) : ""));
  }

  Path file_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> handle_{nullptr, sqlite3_close_v2};
};

// Uses a temporary file, so that a database without the schema always indicates damage, never an interrupted start.
void create_database(const Path& file) {
  const Path temporary_file = file.string() + ".draft";
  write_private_file(temporary_file, "");
  Database(temporary_file)
      .execute_sql(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {};"
                               "CREATE TABLE records (key TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL) STRICT;"
                               "PRAGMA journal_mode = WAL;",
                               kApplicationId, kStoreFormat));
  rename_durably(temporary_file, file);
}

class SqliteStore final : public Store {
 public:
  SqliteStore(const Path& file, SharedLeadership leadership)
      : name_("the database " + file.string()), database_(file), leadership_(std::move(leadership)) {
    // Otherwise, closing a rejected database would modify it by checkpointing the write-ahead log.
    database_.set_checkpoint_on_close(false);
    if (database_.query_text("PRAGMA application_id") != std::to_string(kApplicationId))
      throw_damaged_database(file, "not a slicewatch database");
    format_ = database_.query_text("PRAGMA user_version");
    check_store_format(name_, format_);
    if (const std::string result = database_.query_text("PRAGMA integrity_check(1)"); result != "ok")
      throw_damaged_database(file, get_last_segment(result, '\n'));
    database_.execute_sql("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216");
    restore_counter_ = read_restore_counter();
  }

  void acquire_write_lock() {
    // A running registry takes the lock repeatedly, so the timeout is long.
    sqlite3_busy_timeout(database_.get_handle(), 30'000);
    database_.execute_sql("BEGIN IMMEDIATE");
    restore_counter_ = read_restore_counter();
  }

  void load(const Visitor& visit) override {
    database_.visit_rows("SELECT key, value FROM records", wrap_record_errors(name_, visit));
  }

  void commit(const std::vector<Write>& writes) override {
    if (writes.empty()) {
      check_not_restored();
      return;
    }
    if (sqlite3_get_autocommit(database_.get_handle()) != 0) database_.execute_sql("BEGIN IMMEDIATE");
    try {
      check_not_restored();
      apply_writes(writes);
      if (format_ != std::to_string(kStoreFormat))
        database_.execute_sql(fmt::format("PRAGMA user_version = {}", kStoreFormat));
      database_.execute_sql("COMMIT");
      format_ = std::to_string(kStoreFormat);
      database_.set_checkpoint_on_close(true);
    } catch (const StoreError&) {
      // SQLite may have rolled back already, so the result is ignored.
      sqlite3_exec(database_.get_handle(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
  }

 private:
  std::string read_restore_counter() const {
    return database_.query_text(fmt::format("SELECT value FROM records WHERE key = 'counter/{}'", kRestoresCounter));
  }

  void check_not_restored() const {
    if (read_restore_counter() != restore_counter_) leadership_->end();
    if (leadership_->has_ended()) throw StoreError("a backup has been restored");
  }

  void apply_writes(const std::vector<Write>& writes) {
    const auto put_statement =
        database_.prepare_statement("INSERT INTO records VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2");
    const auto delete_statement = database_.prepare_statement("DELETE FROM records WHERE key = ?1");
    for (const auto& [key, value] : writes) {
      const auto& statement = value ? put_statement : delete_statement;
      sqlite3_bind_text64(statement.get(), 1, key.data(), key.size(), SQLITE_STATIC, SQLITE_UTF8);
      if (value) sqlite3_bind_text64(statement.get(), 2, value->data(), value->size(), SQLITE_STATIC, SQLITE_UTF8);
      database_.fetch_row(statement);
      sqlite3_reset(statement.get());
    }
  }

  std::string name_;
  Database database_;
  SharedLeadership leadership_;
  std::string format_;
  std::string restore_counter_;
};

std::unique_ptr<SqliteStore> open_or_create_store(const Path& file, SharedLeadership leadership) {
  if (!std::filesystem::exists(file)) {
    // SQLite would apply the old write-ahead log to the new database, or delete the log.
    const Path wal_file = file.string() + "-wal";
    if (std::filesystem::exists(wal_file)) {
      throw DamagedStoreError(
          fmt::format("{} is missing, but its write-ahead log {} exists", file.string(), wal_file.string()));
    }
    create_database(file);
  }
  // SQLite treats an empty file as a new database, and would delete its write-ahead log.
  if (std::filesystem::is_regular_file(file) && std::filesystem::is_empty(file))
    throw_damaged_database(file, "the file is empty");
  return std::make_unique<SqliteStore>(file, std::move(leadership));
}

}  // namespace

std::unique_ptr<Store> open_sqlite_store(const Path& file, SharedLeadership leadership) {
  return open_or_create_store(file, std::move(leadership));
}

void salvage_sqlite_records(const Path& file, const Store::Visitor& visit) {
  if (!std::filesystem::exists(file) || std::filesystem::is_empty(file)) return;
  // A scan stops at a damaged page. The reverse scan reads the rows after that page.
  for (const char* sql : {"SELECT key, value FROM records", "SELECT key, value FROM records ORDER BY rowid DESC"}) {
    try {
      const Database database(file);
      database.set_checkpoint_on_close(false);
      database.visit_rows(sql, visit);
      return;
    } catch (const StoreError& error) {
      log_warning("cannot read all records: {}", error.what());
    }
  }
}

Path rename_damaged_database(const Path& file, WallTime now) {
  Path new_path = fmt::format("{}.damaged-{}", file.string(), now.time_since_epoch().count());
  for (const char* suffix : {"-shm", "-wal", ""}) {
    if (std::filesystem::exists(file.string() + suffix))
      rename_durably(file.string() + suffix, new_path.string() + suffix);
  }
  return new_path;
}

std::unique_ptr<Store> open_sqlite_store_exclusive(const Path& file) {
  auto store = open_or_create_store(file, std::make_shared<Leadership>());
  store->acquire_write_lock();
  return store;
}

}  // namespace slicewatch
