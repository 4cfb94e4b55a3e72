#pragma once

#include <fstream>

#include "tests/support/mock_host.h"

namespace slicewatch {

inline constexpr int kH100 = 0x2330;
inline constexpr int kGb200 = 0x2941;

// A mock host that uses the fake NVML in tests/nvml. GPU n has the address 0000:1n:00.0.
class GpuHost : public MockHost {
 public:
  GpuHost(int gpu_count, int device_id, const std::string& nvml_config = "") {
    environment["SLICEWATCH_NVML_LIBRARY"] = FAKE_NVML;
    environment["FAKE_NVML_DIR"] = write_file(get_path("nvml/library"), "").parent_path();
    for (int gpu_index = 0; gpu_index < gpu_count; ++gpu_index) add_gpu(gpu_index, device_id, nvml_config);
  }

  static std::string get_address(int gpu_index) { return fmt::format("0000:1{}:00.0", gpu_index); }

  void add_gpu(int gpu_index, int device_id, const std::string& nvml_config = "") {
    add_function({get_address(gpu_index), 0x10de, device_id, "nvidia", 0x030200});
    write_file(
        get_path("proc/driver/nvidia/gpus") / get_address(gpu_index) / "information",
        fmt::format("Model: \t\t NVIDIA Test 1\nGPU UUID: \t GPU-????????\nDevice Minor: \t {}\nGPU Excluded:\t No\n",
                    gpu_index));
    configure_gpu(gpu_index, fmt::format("name NVIDIA Test 1\nuuid GPU-{}\n{}", gpu_index, nvml_config));
  }

  void remove_gpu(int gpu_index) const {
    std::filesystem::remove(get_path("sys/bus/pci/devices") / get_address(gpu_index));
  }

  // configure_gpu and configure_library append `nvml_config` to a configuration file of the fake NVML.
  void configure_gpu(int gpu_index, const std::string& nvml_config) const {
    append_lines("nvml/" + get_address(gpu_index), nvml_config);
  }
  void configure_library(const std::string& nvml_config) const { append_lines("nvml/library", nvml_config); }
  // Returns a "start" line for each NVML initialization and a "stop" line for each shutdown.
  std::string read_nvml_log() const { return read_file(get_path("nvml/runs")); }

  void append_kernel_log(const std::string& message) {
    append_lines("dev/kmsg", fmt::format("4,{},1000,-;{}\n SUBSYSTEM=pci", ++log_sequence_, message));
  }

 private:
  void append_lines(const std::string& path, const std::string& lines) const {
    std::ofstream(get_path(path), std::ios::app) << lines + '\n';
  }

  int log_sequence_ = 0;
};

}  // namespace slicewatch
