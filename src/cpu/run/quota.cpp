#include "cpu/run/quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <set>

namespace despina::cpu {
namespace {

/// The process's groups and all those above them, each of which may set a limit. The top is "".
std::set<std::string> controlGroups(const std::string& root) {
  std::set<std::string> groups{""};
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // number:controllers:path
    const size_t start = line.find(":/");
    if (start == std::string::npos) continue;
    const size_t colon = line.find(':');
    const std::string controllers = "," + line.substr(colon + 1, std::max(start, colon + 1) - colon - 1) + ",";
    if (controllers != ",," && controllers.find(",cpu,") == std::string::npos) continue;
    for (std::string path = line.substr(start + 1); !path.empty(); path.resize(path.rfind('/'))) groups.insert(path);
  }
  return groups;
}

}  // namespace

std::optional<int> processorQuota(const std::string& root) {
  int64_t least = INT32_MAX;
  for (const std::string& group : controlGroups(root)) {
    // No limit is "max" in version 2 of control groups, and -1 in version 1.
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(root + "/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period)) {
      std::ifstream(root + "/sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(root + "/sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) least = std::min(least, ((quota - 1) / period) + 1);
  }
  return least < INT32_MAX ? std::optional<int>(least) : std::nullopt;
}

}  // namespace despina::cpu
