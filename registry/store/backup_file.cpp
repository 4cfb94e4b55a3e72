#include "registry/store/backup_file.h"

#include "protocol/json_builder.h"
#include "util/digest.h"

namespace slicewatch {
namespace {

std::string format_checksum_line(std::string_view text) { return "sha256 " + to_hex(compute_sha256(text)); }

}  // namespace

std::string encode_backup(const std::vector<Store::Write>& records) {
  std::string text = fmt::format("{}{}\n", kBackupHeader, kStoreFormat);
  for (const auto& [key, value] : records) {
    if (value) text.append(dump_json(key)).append("\t").append(*value).append("\n");
  }
  return text.append(format_checksum_line(text)).append("\n");
}

void decode_backup(std::string_view text, const Store::Visitor& visit) {
  // Tolerates a byte order mark and CRLF line endings, which a file transfer may add.
  std::vector<std::string_view> lines = split(trim(strip_byte_order_mark(text)), '\n');
  if (!lines.front().starts_with(kBackupHeader)) throw InputError("not a slicewatch backup");
  check_store_format("the backup", lines.front().substr(kBackupHeader.size()));
  const std::string_view checksum_line = lines.back();
  lines.pop_back();
  if (checksum_line != format_checksum_line(fmt::format("{}\n", fmt::join(lines, "\n"))))
    throw InputError("backup is truncated or corrupt: line {} is not the SHA-256 checksum of the preceding lines",
                     lines.size() + 1);
  for (std::size_t index = 1; index < lines.size(); ++index) {
    with_error_context(fmt::format("line {}", index + 1), [&] {
      const std::string_view line = lines[index];
      const Json key = parse_json(line.substr(0, line.find('\t')));
      visit(JsonField(key).get_string(), get_last_segment(line, '\t'));
    });
  }
}

}  // namespace slicewatch
