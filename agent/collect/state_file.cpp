#include "agent/collect/state_file.h"

#include <system_error>

#include "os/log.h"
#include "probes/system/system.h"
#include "protocol/json_builder.h"

namespace slicewatch {
namespace {

constexpr int kStateFormat = 1;

}  // namespace

StateFile::StateFile(const Path& state_dir, std::string_view name, Lifetime lifetime, bool is_writable)
    : path_(state_dir.empty() ? Path() : state_dir / fmt::format("{}.json", name)),
      lifetime_(lifetime),
      is_writable_(is_writable && !state_dir.empty()) {}

void StateFile::load_value(const std::function<void(const Json&)>& consume_value) const {
  const auto text = try_read_file(path_);
  if (!text) return;
  try {
    const Json document = parse_json(*text);
    const JsonField root(document);
    root.at("format").get_int(kStateFormat, kStateFormat);
    const std::string boot_id = read_boot_id();
    if (lifetime_ == Lifetime::kPersistent || (!boot_id.empty() && root.get_string_or_empty("boot_id") == boot_id))
      consume_value(root.at("value").get_json());
  } catch (const std::exception& error) {
    log_warning("ignoring {}: {}", path_.string(), error.what());
  }
}

bool StateFile::save_value(const Json& value) {
  if (!is_writable_) return true;
  try {
    write_private_file(path_, dump_json({{"format", kStateFormat}, {"boot_id", read_boot_id()}, {"value", value}}),
                       lifetime_ == Lifetime::kPersistent ? Durability::kSynced : Durability::kUnsynced);
    is_failing_ = false;
  } catch (const std::system_error& error) {
    if (!std::exchange(is_failing_, true)) log_warning("{}", error.what());
  }
  return !is_failing_;
}

}  // namespace slicewatch
