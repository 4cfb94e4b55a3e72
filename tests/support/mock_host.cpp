#include "tests/support/mock_host.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <umockdev.h>

#include <map>

#include "protocol/report_json.h"
#include "tests/support/checks.h"

namespace slicewatch {

struct MockHost::Testbed {
  std::unique_ptr<UMockdevTestbed, decltype(&g_object_unref)> handle{umockdev_testbed_new(), g_object_unref};
};

MockHost::MockHost() : testbed_(std::make_unique<Testbed>()) {
  root_ = std::unique_ptr<char, decltype(&g_free)>(umockdev_testbed_get_root_dir(testbed_->handle.get()), g_free).get();
  environment = {{"LD_PRELOAD", "libumockdev-preload.so.0"}, {"UMOCKDEV_DIR", root_}};
  std::filesystem::create_directories(get_path("dev/vfio"));
  add_process(1, "init", "/dev/null");
  add_pid_namespace("pid:[4026531836]");
  write_file(get_path("dev/kmsg"), "");
  std::filesystem::create_directories(get_path("marks"));
  environment["SLICEWATCH_MARK_DIRS"] = get_path("marks");
  environment["SLICEWATCH_NVML_LIBRARY"] = get_path("no-nvml.so");
  environment["SLICEWATCH_AGENT_STATE_DIR"] = get_path("state");
}

MockHost::~MockHost() = default;

void MockHost::add_function(const MockFunction& function) {
  std::string record = fmt::format(
      "P: /devices/pci0000:00/{}\nE: SUBSYSTEM=pci\nA: vendor=0x{:04x}\\n\nA: device=0x{:04x}\\n\n"
      "A: class=0x{:06x}\\n\nA: subsystem_device=0x{:04x}\\n\n",
      function.address, function.vendor, function.device, function.pci_class, function.subsystem_device);
  if (!function.driver.empty()) record += fmt::format("L: driver=../../../bus/pci/drivers/{}\n", function.driver);
  add_device(record);
}

void MockHost::add_node(const std::string& node, const std::string& address) {
  if (address.empty()) {
    write_file(get_path("dev") / node, "");
    return;
  }
  add_device(
      fmt::format("P: /devices/pci0000:00/{0}/accel/{1}\nN: {2}=00\nE: SUBSYSTEM=accel\nE: DEVNAME=/dev/{2}\n"
                  "E: MAJOR=121\nE: MINOR={3}\nA: dev=121:{3}\n",
                  address, get_last_segment(node, '/'), node, next_minor_++));
}

void MockHost::add_vfio_node(const std::string& address, int group) {
  std::filesystem::create_symlink(fmt::format("../../../kernel/iommu_groups/{}", group),
                                  get_function_directory(address) / "iommu_group");
  add_node(fmt::format("vfio/{}", group));
  add_node("vfio/vfio");
}

MockHost& MockHost::add_tpus(const std::string& generation, int chip_count, bool are_nodes_in_sysfs) {
  struct TpuHardware {
    int device;
    int subsystem_device;
    bool uses_vfio;
    int functions_per_chip = 1;
  };
  const std::map<std::string, TpuHardware> hardware_by_generation{
      {"v2", {0x27, 0x4e, false}}, {"v3", {0x27, 0x4f, false}},   {"v4", {0x5e, 0, false}},
      {"v5e", {0x63, 0xaf, true}}, {"v5p", {0x62, 0xad, true}},   {"v6e", {0x6f, 0xd1, true}},
      {"8i", {0x83, 0, true}},     {"7x", {0x76, 0xf2, true, 2}}, {"8t", {0x7c, 0, true}}};
  const TpuHardware hardware = hardware_by_generation.at(generation);
  for (int index = 0; index < chip_count * hardware.functions_per_chip; ++index) {
    const std::string address = fmt::format("0000:00:{:02x}.{}", 4 + (index / hardware.functions_per_chip),
                                            index % hardware.functions_per_chip);
    add_function({address, 0x1ae0, hardware.device, hardware.uses_vfio ? "vfio-pci" : "tpu", 0xff0000,
                  hardware.subsystem_device});
    hardware.uses_vfio ? add_vfio_node(address, 8 + index)
                       : add_node(fmt::format("accel{}", index), are_nodes_in_sysfs ? address : "");
  }
  return *this;
}

void MockHost::add_process(int pid, const std::string& name, const std::string& open_file) {
  const Path process_directory = get_path("proc") / std::to_string(pid);
  write_file(process_directory / "comm", name + '\n');
  std::filesystem::create_directories(process_directory / "fd");
  std::filesystem::create_symlink(open_file, process_directory / "fd" / std::to_string(100 + next_minor_++));
}

void MockHost::add_pid_namespace(const std::string& name) const {
  // umockdev redirects only the paths that exist, so the link needs a target.
  write_file(get_path("proc/self/ns") / name, "");
  std::filesystem::create_symlink(name, get_path("proc/self/ns/pid"));
}

void MockHost::send_event(const std::string& address, const char* action) const {
  umockdev_testbed_uevent(testbed_->handle.get(), ("/sys/devices/pci0000:00/" + address).c_str(), action);
}

FileDescriptor MockHost::make_blocking_file(const Path& path) {
  std::filesystem::remove(path);
  if (mkfifo(path.c_str(), 0600) != 0) throw_errno("create", path);
  return FileDescriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
}

MockHost& MockHost::use_metadata(const MetadataServer& server) {
  environment["GCE_METADATA_HOST"] = server.get_host();
  return *this;
}

MockHost& MockHost::use_fast_clock(int factor) {
  if (factor == 1) return *this;
  environment["LD_PRELOAD"] += ":" FAST_CLOCK;
  environment["FAST_CLOCK_FACTOR"] = std::to_string(factor);
  return *this;
}

Report MockHost::run_probe(const Arguments& options) const {
  Arguments arguments{"probe", "--json"};
  arguments.append_range(options);
  const ProcessResult result = run_cli(arguments);
  EXPECT_EQ(result.status, 0) << result.err;
  return decode_report(result.out);
}

void MockHost::add_device(const std::string& record) {
  GError* error = nullptr;
  if (umockdev_testbed_add_from_string(testbed_->handle.get(), record.c_str(), &error) == 0)
    throw std::runtime_error(error->message);
}

}  // namespace slicewatch
