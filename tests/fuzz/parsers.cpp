// The libFuzzer entry point for all parsers; the environment variable FUZZ selects the target. An InputError is a valid
// result. A crash, any other exception, or a value that changes in a round trip is a failure.

#include <cstdlib>

#include "agent/report/assess.h"
#include "client/join_string.h"
#include "model/topology.h"
#include "os/state_dir.h"
#include "probes/kernel/kernel_log.h"
#include "protocol/report_json.h"
#include "registry/store/records.h"
#include "tests/fuzz/routes.h"
#include "transport/base64.h"
#include "util/time.h"

namespace slicewatch {
namespace {

template <typename Parse, typename Serialize>
void check_round_trip(std::string_view text, const Parse& parse, const Serialize& serialize) {
  const std::string serialized = serialize(parse(text));
  try {
    if (serialize(parse(serialized)) == serialized) return;
  } catch (const InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  fmt::print(stderr, "Round trip failed for: {}\n", serialized);
  std::abort();
}

void fuzz_tpu_env(std::string_view text) {
  Facts facts;
  facts.machine.hostname = facts.system.hostname = "host";
  facts.metadata.values["instance/attributes/tpu-env"] = text;
  // For any metadata, the registry must accept the resulting report.
  const std::string report = encode_report(assess_host(facts).report);
  try {
    decode_report(report);
  } catch (const InputError& error) {
    throw std::logic_error(error.what());
  }
}

void fuzz_join_string(std::string_view text) {
  // The fuzzer cannot find a valid checksum, so JSON input is wrapped in a valid join string.
  const std::string payload = to_base64url(text);
  const std::string join_string =
      fmt::format("{}{}{}", kJoinPrefix, payload, to_hex(compute_sha256(payload)).substr(0, 8));
  check_round_trip(text.starts_with('{') ? join_string : text, parse_join_string, encode_join_string);
}

void fuzz_record(std::string_view text) {
  WriteBatch batch;
  make_record_reader(batch, {}, Time::max())(text.substr(0, text.find('\t')), get_last_segment(text, '\t'));
  encode_changes(batch, {});
}

const auto kToString = [](const auto& parsed) { return parsed.to_string(); };

const std::map<std::string, void (*)(std::string_view)> kTargets{
    {"topology", [](std::string_view text) { check_round_trip(text, parse_topology, kToString); }},
    {"pod-type", [](std::string_view text) { check_round_trip(text, parse_accelerator_type, kToString); }},
    {"selector", [](std::string_view text) { check_round_trip(text, Selector::parse, kToString); }},
    {"report", [](std::string_view text) { check_round_trip(text, decode_report, encode_report); }},
    {"join-string", fuzz_join_string},
    {"tpu-env", fuzz_tpu_env},
    {"kernel-log", [](std::string_view text) { parse_xid(text); }},
    {"duration", [](std::string_view text) { parse_duration(text); }},
    {"time", [](std::string_view text) { parse_rfc3339(std::string(text)); }},
    {"resources", [](std::string_view text) { Resources::parse(text); }},
    {"record", fuzz_record},
    {"routes", fuzz_routes},
};

}  // namespace
}  // namespace slicewatch

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace slicewatch;
  static const auto kTarget = kTargets.at(get_environment_variable("FUZZ"));
  try {
    kTarget({data, size});
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
