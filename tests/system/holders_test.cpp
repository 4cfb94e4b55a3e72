#include "probes/process/holders.h"

#include "tests/support/checks.h"
#include "tests/support/process.h"

namespace slicewatch {
namespace {

// Uses the real /proc, where the probe skips processes that have not run since the previous scan.
TEST(Holders, DetectsIdleProcessAfterItOpensNode) {
  const TemporaryDirectory node_directory;
  const std::string node = write_file(node_directory / "node", "");
  const Process sleeping_process(
      {"bash", "-c", "mkfifo $0.fifo $0.end; echo up; read <$0.fifo; exec 3<$0; read <$0.end", node});
  HolderProbe probe;
  ASSERT_WITHIN_TIMEOUT(sleeping_process.read_stdout(), HasSubstr("up"));
  for (int scan = 0; scan < 3; ++scan) EXPECT_THAT(probe.find_holders({node}).by_node[node], IsEmpty());
  write_file(node + ".fifo", "\n");
  ASSERT_WITHIN_TIMEOUT(probe.find_holders({node}).by_node[node],
                        ElementsAre(Holder{sleeping_process.get_pid(), "bash"}));
}

}  // namespace
}  // namespace slicewatch
