#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "os/files.h"

namespace slicewatch {

// Both ends are close-on-exec.
struct Pipe {
  FileDescriptor read_end;
  FileDescriptor write_end;
};

struct SpawnOptions {
  std::vector<std::string> arguments;            // including argv[0]
  std::map<std::string, std::string> variables;  // added to the parent's environment
  std::map<int, int> descriptors;                // the child's descriptor number -> the parent's; skipped if negative
  bool is_isolated = false;  // opens /dev/null as 0, 1 and 2, and closes all above the last of `descriptors`
  bool block_signals = false;
};

// Both throw a std::system_error whose message names `purpose`. `spawn_self` runs this executable as a child process.
Pipe make_pipe(std::string_view purpose);
pid_t spawn_self(std::string_view purpose, SpawnOptions options);

// Converts a waitpid status as a shell does: the exit status, or 128 plus the signal number.
int to_exit_status(int wait_status);
// Returns pointers into `strings`, followed by a null pointer, for use as argv or envp.
std::vector<char*> to_c_string_array(std::vector<std::string>& strings);

}  // namespace slicewatch
