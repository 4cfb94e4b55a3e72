#include "registry/store/secret_files.h"

#include <algorithm>

#include "model/token.h"
#include "os/log.h"
#include "transport/certificates.h"

namespace slicewatch {
namespace {

constexpr const char* kKeyFile = "tls/key.pem";

std::vector<std::string> list_secret_names() {
  std::vector<std::string> names{kKeyFile};
  for (const auto role : get_enum_names(Role{})) names.push_back(fmt::format("tokens/{}", role));
  return names;
}

std::string canonicalize_secret(const std::string& name, const std::string& content) {
  return name == kKeyFile ? compute_pin(content) : parse_secret(content);
}

bool file_contains_secret(const Path& file, const std::string& name, const std::string& content) {
  try {
    return canonicalize_secret(name, read_input_file(file)) == canonicalize_secret(name, content);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void check_secret(const std::string& name, const std::string& content) {
  if (!std::ranges::contains(list_secret_names(), name)) throw InputError("unknown secret name");
  canonicalize_secret(name, content);
}

Digest hash_secret(const std::string& name, const std::string& content) {
  return compute_sha256(canonicalize_secret(name, content));
}

Secrets read_secret_files(const Path& state_dir) {
  Secrets secrets;
  for (const std::string& name : list_secret_names()) {
    const Path file = state_dir / name;
    if (!std::filesystem::exists(file)) continue;
    const std::string content = name == kKeyFile ? read_input_file(file) : read_secret(file) + '\n';
    with_error_context(file.string(), [&] { check_secret(name, content); });
    secrets[name] = content;
  }
  return secrets;
}

Secrets read_or_create_secret_files(const Path& state_dir) {
  make_private_directory(state_dir / "tokens");
  for (const auto role : get_enum_names(Role{})) read_or_create_secret(state_dir / "tokens" / role);
  read_or_create_key((state_dir / kKeyFile).parent_path());
  return read_secret_files(state_dir);
}

void write_secret_files(const Path& state_dir, const Secrets& secrets) {
  for (const auto& [name, content] : secrets) {
    const Path file = state_dir / name;
    if (!content || file_contains_secret(file, name, *content)) continue;
    make_private_directory(file.parent_path());
    if (const auto old_content = try_read_file(file)) {
      write_private_file(file.string() + ".replaced", *old_content);
      log_warning("replaced {0} with the fleet's secret; the previous content is in {0}.replaced", file.string());
    }
    write_private_file(file, *content);
  }
}

std::string read_or_create_key(const Path& tls_directory) {
  const Path file = tls_directory / "key.pem";
  if (!std::filesystem::exists(file)) {
    if (std::filesystem::exists(tls_directory / "pin")) {
      throw InputError(
          "{} is missing. Restore it, or delete the directory {} to create a new key, after which every host must join "
          "again",
          file.string(), tls_directory.string());
    }
    make_private_directory(tls_directory);
    write_private_file(file, make_private_key());
    log_info("created a new key in {}", tls_directory.string());
  }
  return read_input_file(file);
}

}  // namespace slicewatch
