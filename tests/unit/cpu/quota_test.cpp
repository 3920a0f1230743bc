#include "cpu/run/quota.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace despina::cpu {
namespace {

std::optional<int> quotaWith(const std::map<std::string, std::string>& files) {
  std::string root = testing::TempDir() + "despina-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
  }
  const std::optional<int> quota = processorQuota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Quota, IsTheLeastOfTheGroupsAboveTheProcess) {
  EXPECT_EQ(quotaWith({{"/proc/self/cgroup", "0::/pods/one/job\n"},
                       {"/sys/fs/cgroup/pods/cpu.max", "800000 100000\n"},
                       {"/sys/fs/cgroup/pods/one/cpu.max", "250000 100000\n"},
                       {"/sys/fs/cgroup/pods/one/job/cpu.max", "max 100000\n"},
                       {"/sys/fs/cgroup/pods/two/cpu.max", "100000 100000\n"}}),
            3);
}

TEST(Quota, IsFoundInVersionOneWhereOnlyTheContainersGroupIsMounted) {
  EXPECT_EQ(quotaWith({{"/proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n"},
                       {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                       {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(Quota, MayBeAbsent) {
  EXPECT_EQ(quotaWith({}), std::nullopt);
  EXPECT_EQ(quotaWith({{"/sys/fs/cgroup/cpu.max", "max 100000\n"},
                       {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                       {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace despina::cpu
