#include "probes/system/system.h"
#include "tests/support/checks.h"
#include "tests/support/gpu_host.h"
#include "tests/support/metadata_server.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

TEST(Export, RayArgumentsHaveTpuLabelsAndResources) {
  MockHost host;
  host.add_tpus("v4", 4);
  const MetadataServer metadata(make_tpu_vm_metadata("train", 0));
  host.use_metadata(metadata);
  EXPECT_THAT(
      host.run_cli({"export", "ray"}).out,
      AllOf(StartsWith("--labels=ray.io/accelerator-type=TPU-V4,ray.io/tpu-pod-type=v4-16,ray.io/tpu-slice-name=train,"
                       "ray.io/tpu-topology=2x2x2,ray.io/tpu-worker-id=0,slicewatch/"),
            HasSubstr(R"( --resources={"TPU":4,"TPU-v4-16-head":1,"train":1})")));
}

TEST(Export, RayGpuCountExcludesFailedGpu) {
  const GpuHost host{3, kH100};
  host.configure_gpu(1, "ecc 1");
  EXPECT_THAT(host.run_cli({"export", "ray"}).out,
              AllOf(HasSubstr("ray.io/accelerator-type=H100"), HasSubstr(" --num-gpus=2\n")));
}

TEST(Export, FeatureFileAndSlurmHooksTrackHostHealth) {
  const TemporaryDirectory directory;
  const TestRegistry registry;
  MockHost host;
  host.add_tpus("v4", 4).use_fast_clock();
  host.environment["TPU_ACCELERATOR_TYPE"] = "v4-8";
  const TestAgent agent(host, registry, {"--nfd-file", directory / "features", "--labels", "team=vision"});
  const std::string slice_name = read_system_facts().hostname;
  ASSERT_WITHIN_TIMEOUT(read_trimmed_file(directory / "features"),
                        AllOf(StartsWith("# +expiry-time=2"), HasSubstr("\nslicewatch/healthy=true\n"),
                              HasSubstr("\nuser.slicewatch/team=vision")));
  EXPECT_EQ(std::filesystem::status(directory / "features").permissions(), std::filesystem::perms(0644));

  for (const auto& [name, body] : Fields{{"sinfo", "echo \"$REASON\""}, {"scontrol", "echo \"$*\""}})
    std::filesystem::permissions(write_file(directory / name, "#!/bin/sh\n" + body), std::filesystem::perms(0700));
  std::filesystem::create_directories(host.get_path("marks"));
  const auto run_hook = [&](const char* name, const char* reason = "none") {
    return Process({Path(SOURCE_DIR) / "examples/slurm" / name},
                   {{"PATH", directory.get_path().string() + ":/usr/bin:/bin"},
                    {"REASON", reason},
                    {"SLURM_JOB_ID", "7"},
                    {"SLURMD_NODENAME", "n1"},
                    {"SLICEWATCH_AGENT", agent.get_url()},
                    {"SLICEWATCH_MARKS", host.get_path("marks")}})
        .wait()
        .out;
  };
  run_hook("prolog");
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"slice", slice_name}).out, HasSubstr("marked busy by slurm-7: job 7"));
  run_hook("epilog");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict(slice_name), "ready");
  EXPECT_EQ(run_hook("health-check"), "");
  EXPECT_EQ(run_hook("health-check", "slicewatch: old"), "update NodeName=n1 State=resume\n");

  std::filesystem::remove(host.get_path("dev/accel3"));
  ASSERT_WITHIN_TIMEOUT(read_trimmed_file(directory / "features"), HasSubstr("slicewatch/healthy=false"));
  EXPECT_EQ(run_hook("health-check"),
            "update NodeName=n1 State=drain Reason=slicewatch: 0000:00:07.0: no device node\n");
  EXPECT_EQ(run_hook("health-check", "by an admin"), "");
}

TEST(Export, ExportsFleetAsSlurmBlocksHostListTargetsAndCapacity) {
  const TestRegistry registry;
  Report invalid_name_host = make_host_report("odd", "rack-2", 1);
  invalid_name_host.hostname = "x Nodes=y";
  Report ipv6_host = make_host_report("r1.example", "rack-10", 1);
  ipv6_host.address = "2001:db8::1";
  registry.add_hosts({ipv6_host, make_host_report("r0", "rack-10", 0), make_host_report("s0", "rack-2", 0),
                      invalid_name_host, make_host_report("t0", "third", 0)});
  const ProcessResult slurm = registry.run_cli({"export", "slurm"});
  EXPECT_EQ(slurm.out,
            "BlockName=rack-2 Nodes=s0\nBlockName=rack-10 Nodes=r0,r1\nBlockName=third Nodes=t0\nBlockSizes=2\n");
  EXPECT_THAT(slurm.err, AllOf(HasSubstr("not a valid Slurm node name"), HasSubstr("third has 1 of 2 hosts")));
  EXPECT_EQ(registry.run_cli({"export", "hosts", "rack-10"}).out, "192.0.2.1\n2001:db8::1\n");
  EXPECT_EQ(registry.run_cli({"export", "hosts", "third"}).status, 1);
  EXPECT_THAT(registry.run_cli({"export", "prometheus", "--port", "9100"}).out, HasSubstr("[2001:db8::1]:9100"));
  EXPECT_THAT(registry.run_cli({"capacity"}).out, testing::ContainsRegex("v4 +5 +20 +0 +0 +20 +5 GiB"));
  EXPECT_EQ(registry.get_json("/v1/capacity?selector=team")["hosts"], 0);
  EXPECT_EQ(registry.get_json("/v1/capacity?selector=!team&type=v4")["tpus"], 20);
}

}  // namespace
}  // namespace slicewatch
