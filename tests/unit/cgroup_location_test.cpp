#include "sandbox/supervisor/cgroups/cgroup_location.hpp"

#include <gtest/gtest.h>

namespace entomb {
namespace {

TEST(CgroupLocation, V2) {
  const CgroupTables tables{"0::/user.slice/a:b.scope\n",
                            "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"};
  EXPECT_FALSE(tables.uses_v1());
  EXPECT_EQ(tables.own_group(""), "/sys/fs/cgroup/user.slice/a:b.scope");
}

TEST(CgroupLocation, V1InAContainerWithSharedHierarchies) {
  const CgroupTables tables{"4:memory:/docker/x/sub\n3:cpu,cpuacct:/docker/x\n2:pids:/other\n0::/\n",
                            "1 0 0:1 /docker/x /c/my\\040memory rw - cgroup cgroup rw,memory\n"
                            "2 0 0:2 /docker/x /c/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                            "3 0 0:3 /docker/x /c/pids rw - cgroup cgroup rw,pids\n"};
  EXPECT_TRUE(tables.uses_v1());
  EXPECT_EQ(tables.own_group("memory"), "/c/my memory/sub");
  EXPECT_EQ(tables.own_group("cpuacct"), "/c/cpu");
  EXPECT_EQ(tables.own_group("pids"), std::nullopt);
  EXPECT_EQ(tables.own_group(""), std::nullopt);
}

TEST(CgroupLocation, NamesInPathsAreNotControllers) {
  const CgroupTables tables{"5:cpuset:/cpu::memory\n4:cpu:/pids\n0::/a",
                            "1 0 0:1 / /c/cpu rw - cgroup cgroup rw,cpuset\n"
                            "2 0 0:2 / /c/other rw - cgroup cgroup rw,cpu\n"
                            "3 0 0:3 / /c/unified rw - cgroup2 cgroup2 rw"};
  EXPECT_FALSE(tables.uses_v1());
  EXPECT_EQ(tables.own_group("cpu"), "/c/other/pids");
  EXPECT_EQ(tables.own_group(""), "/c/unified/a");
}

TEST(CgroupControllers, OneThatIsOffAtBootGetsAFixThatCanWork) {
  const std::string cause = turned_off_at_boot("quiet cgroup_disable=cpu,memory\n", "memory").value_or(Error()).message;
  EXPECT_TRUE(cause.starts_with("the kernel was booted with cgroup_disable=cpu,memory; take that off")) << cause;
  EXPECT_EQ(turned_off_at_boot("quiet cgroup_disable=cpuset\n", "cpu"), std::nullopt);
}

}  // namespace
}  // namespace entomb
