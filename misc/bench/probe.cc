// The measurements of speed.py that Python is too slow, or too large, to take itself.
//
//   probe run COMMAND...  prints its start and end in ns, its peak size in KiB, and its status
//   probe stat FILE       prints the ns it takes all our CPUs to stat each path listed in FILE
//   probe [ANYTHING]      as a compiler: writes the time to ./first-command, and fails

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int Run(char** command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, "last-output", O_WRONLY | O_CREAT | O_TRUNC, 0666);
  pid_t child = 0;
  int status = 0;
  rusage usage{};
  const int64_t start = Now();
  if (posix_spawnp(&child, command[0], &actions, nullptr, command, environ) != 0) return 1;
  wait4(child, &status, 0, &usage);
  std::cout << start << ' ' << Now() << ' ' << usage.ru_maxrss << ' ' << status << '\n';
  return 0;
}

int StatAll(const char* list) {
  constexpr size_t kBatch = 256;
  std::vector<std::string> paths;
  std::ifstream file(list);
  for (std::string path; std::getline(file, path);) paths.push_back(path);
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    struct stat status;
    for (size_t first; (first = next.fetch_add(kBatch)) < paths.size();) {
      for (size_t i = first; i < first + kBatch && i < paths.size(); ++i) {
        stat(paths[i].c_str(), &status);
      }
    }
  };
  const int64_t start = Now();
  std::vector<std::thread> helpers(CPU_COUNT(&cpus) - 1);
  for (std::thread& helper : helpers) helper = std::thread(work);
  work();
  for (std::thread& helper : helpers) helper.join();
  std::cout << Now() - start << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 2 ? argv[1] : "";
  if (mode == "run") return Run(argv + 2);
  if (mode == "stat") return StatAll(argv[2]);
  const int64_t now = Now();
  std::ofstream("first-command") << now << '\n';
  return 1;
}
