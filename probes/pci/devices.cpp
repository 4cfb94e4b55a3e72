#include "probes/pci/devices.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "model/generations.h"
#include "os/files.h"

namespace slicewatch {
namespace {

constexpr const char* kPciDevicesDirectory = "/sys/bus/pci/devices";
// Comparing device names misses a change that is reverted between two reads.
constexpr int kReadsBetweenFullScans = 30;
constexpr int kMaxEventsPerRead = 10'000;

using UdevDeviceHandle = std::unique_ptr<udev_device, decltype(&udev_device_unref)>;

std::string_view to_string_view(const char* text) { return text == nullptr ? "" : text; }

template <typename Number>
bool read_hex_attribute(udev_device* device, const char* attribute, Number& number) {
  const std::string_view text = to_string_view(udev_device_get_sysattr_value(device, attribute));
  return text.starts_with("0x") &&
         std::from_chars(text.data() + 2, text.data() + text.size(), number, 16).ec == std::errc{};
}

// sysfs caches the ids, so this reads the configuration space, which is all ones for a disconnected device. A suspended
// device is skipped: it also reads as all ones, and the read would resume it. TPUs are never read.
bool is_unresponsive(const PciFunction& function) {
  const Path directory = Path(kPciDevicesDirectory) / function.address;
  if (function.vendor == kGoogleVendor || read_trimmed_file(directory / "power/runtime_status") == "suspended")
    return false;
  const FileDescriptor config(open((directory / "config").c_str(), O_RDONLY | O_CLOEXEC));
  // Includes the class code, because the vendor id of a virtual function always reads as all ones.
  std::array<unsigned char, 12> header{};
  return config && ::read(config.get(), header.data(), header.size()) == std::ssize(header) &&
         std::ranges::min(header) == 0xff;
}

bool may_be_accelerator(const PciFunction& function) {
  const bool is_bridge = function.pci_class >> 16U == 0x06;
  const bool is_accelerator_vendor = function.vendor == kGoogleVendor || function.vendor == kNvidiaVendor ||
                                     function.vendor == kAmdVendor || function.vendor == kHabanaVendor;
  return find_generation_by_device(function.vendor, function.device, function.subsystem_device) != nullptr ||
         (is_accelerator_vendor && !is_bridge);
}

void add_function(udev* context, const Path& directory, DeviceFacts& facts) {
  const UdevDeviceHandle device(udev_device_new_from_syspath(context, directory.c_str()), udev_device_unref);
  PciFunction function{.address = directory.filename()};
  if (!device || !read_hex_attribute(device.get(), "vendor", function.vendor) ||
      !read_hex_attribute(device.get(), "device", function.device)) {
    facts.error = fmt::format("cannot read the ids of PCI function {}", function.address);
    return;
  }
  read_hex_attribute(device.get(), "class", function.pci_class);
  read_hex_attribute(device.get(), "subsystem_device", function.subsystem_device);
  if (!may_be_accelerator(function)) return;
  function.is_virtual = !read_link_basename(directory / "physfn").empty();
  function.driver = to_string_view(udev_device_get_driver(device.get()));
  function.iommu_group = read_link_basename(directory / "iommu_group");
  function.is_boot_console = read_trimmed_file(directory / "boot_vga") == "1";
  function.is_unresponsive = is_unresponsive(function);
  facts.functions.push_back(std::move(function));
}

void add_node(udev* context, const std::string& node, DeviceFacts& facts) {
  struct stat status{};
  if (stat(node.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) return;
  const UdevDeviceHandle device(udev_device_new_from_devnum(context, 'c', status.st_rdev), udev_device_unref);
  udev_device* function =
      device ? udev_device_get_parent_with_subsystem_devtype(device.get(), "pci", nullptr) : nullptr;
  facts.nodes[node] = function == nullptr ? "" : to_string_view(udev_device_get_sysname(function));
}

// Returns the render node of each compute partition, by the PCI slot of its GPU. Reads the KFD topology, because some
// render nodes belong to no partition.
std::map<std::string, std::vector<std::string>> read_amd_partitions() {
  const Path topology_directory = "/sys/class/kfd/kfd/topology/nodes";
  std::map<std::string, std::vector<std::string>> partitions;
  for (const std::string& node : list_directory(topology_directory)) {
    std::map<std::string, std::uint64_t> properties;
    std::istringstream lines(read_trimmed_file(topology_directory / node / "properties"));
    for (std::string name; lines >> name;) lines >> properties[name];
    // The topology also contains CPU nodes.
    if (properties["simd_count"] == 0 || properties["drm_render_minor"] == 0) continue;
    const std::uint64_t location = properties["location_id"];
    partitions[fmt::format("{:04x}:{:02x}:{:02x}", properties["domain"], location >> 8U, (location >> 3U) & 31U)]
        .push_back(fmt::format("/dev/dri/renderD{}", properties["drm_render_minor"]));
  }
  return partitions;
}

DeviceFacts scan_pci_bus(const std::vector<std::string>& nodes) {
  const std::unique_ptr<udev, decltype(&udev_unref)> context(udev_new(), udev_unref);
  const std::unique_ptr<udev_enumerate, decltype(&udev_enumerate_unref)> enumerator(udev_enumerate_new(context.get()),
                                                                                    udev_enumerate_unref);
  if (!enumerator || udev_enumerate_add_match_subsystem(enumerator.get(), "pci") < 0)
    return {.error = "cannot initialize libudev"};
  DeviceFacts facts;
  if (const int result = udev_enumerate_scan_devices(enumerator.get()); result < 0) {
    facts.error = "cannot list the PCI bus: " + std::generic_category().message(-result);
  }
  for (auto* entry = udev_enumerate_get_list_entry(enumerator.get()); entry != nullptr;
       entry = udev_list_entry_get_next(entry)) {
    add_function(context.get(), udev_list_entry_get_name(entry), facts);
  }
  std::ranges::sort(facts.functions, {}, &PciFunction::address);
  for (const std::string& node : nodes) add_node(context.get(), node, facts);
  facts.amd_partitions = read_amd_partitions();
  return facts;
}

// Lists /dev, because sysfs in a container shows all chips of the machine, including chips without a device node.
std::vector<std::string> list_device_nodes() {
  std::vector<std::string> nodes;
  const auto add_matching_nodes = [&](const std::string& directory, const std::vector<std::string_view>& prefixes) {
    auto names = list_directory(directory);
    for (const std::string& name : names) {
      const auto is_numbered = [&](std::string_view prefix) {
        return name.starts_with(prefix) && is_number(name.substr(prefix.size()));
      };
      if (std::ranges::any_of(prefixes, is_numbered)) nodes.push_back(directory + name);
    }
    return names;
  };
  for (const std::string& name : add_matching_nodes("/dev/", {"accel", "neuron"})) {
    if (name == "kfd") nodes.emplace_back("/dev/kfd");
    if (name == "vfio") add_matching_nodes("/dev/vfio/", {""});
    if (name == "accel") add_matching_nodes("/dev/accel/", {"accel"});
    if (name == "dri") add_matching_nodes("/dev/dri/", {"renderD"});
  }
  return nodes;
}

}  // namespace

void DeviceProbe::start_monitor() {
  context_.reset(udev_new(), udev_unref);
  monitor_.reset(udev_monitor_new_from_netlink(context_.get(), "udev"), udev_monitor_unref);
  if (!monitor_) return;
  // NVIDIA's device nodes have no sysfs entry and cause no events, so only "pci" events cover NVIDIA GPUs.
  for (const char* subsystem : {"pci", "accel", "vfio", "drm", "neuron_device"})
    udev_monitor_filter_add_match_subsystem_devtype(monitor_.get(), subsystem, nullptr);
  if (udev_monitor_enable_receiving(monitor_.get()) < 0) monitor_.reset();
}

int DeviceProbe::get_event_descriptor() const { return monitor_ ? udev_monitor_get_fd(monitor_.get()) : -1; }

void DeviceProbe::consume_events() {
  pollfd descriptor{.fd = get_event_descriptor(), .events = POLLIN};
  for (int event_count = 0; event_count < kMaxEventsPerRead && poll(&descriptor, 1, 0) > 0; ++event_count)
    udev_device_unref(udev_monitor_receive_device(monitor_.get()));
  reads_until_full_scan_ = 0;
}

void DeviceProbe::read(const Input& /*input*/, const Publish& publish) {
  if (!context_) start_monitor();
  const auto nodes = list_device_nodes();
  auto device_names = list_directory(kPciDevicesDirectory);
  device_names.append_range(nodes);
  const auto is_unchanged = [](const PciFunction& function) {
    return read_link_basename(fmt::format("{}/{}/driver", kPciDevicesDirectory, function.address)) == function.driver &&
           is_unresponsive(function) == function.is_unresponsive;
  };
  if (reads_until_full_scan_-- == 0 || !facts_.error.empty() || device_names != device_names_ ||
      !std::ranges::all_of(facts_.functions, is_unchanged)) {
    facts_ = scan_pci_bus(nodes);
    device_names_ = std::move(device_names);
    reads_until_full_scan_ = kReadsBetweenFullScans;
  }
  publish(facts_);
}

}  // namespace slicewatch
