#include "agent/collect/nvml_child.h"
#include "cli/commands/command_line.h"
#include "os/job.h"

int main(int argc, char** argv) {
  using namespace slicewatch;
  run_if_nvml_child(argc, argv);
  run_if_job_guard(argc, argv);
  run_program("slicewatch", kExitUnavailable, [&] { return CommandLine().run_command(argc, argv); });
}
