// usage: move_at_random park|spill SEED TIMES COMMAND
//        move_at_random time 0 MIB COMMAND
//
// Runs a shell command, and parks or spills it at random moments, until that has moved memory TIMES
// or the command ends. Then it closes the command's standard input. Exits as the command did, and
// prints its count on the last line. `time` waits until the command holds MIB, parks all of it and
// brings it back, and prints the seconds for each and our own peak in MiB.
#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <random>
#include <thread>

#include "base/text.h"
#include "platform/clock.h"
#include "platform/kernel_file.h"
#include "platform/mover.h"
#include "platform/process.h"

namespace headroom {
namespace {

class Trial {
 public:
  explicit Trial(const std::string& command) {
    Fd childs_end;
    OpenPipe(childs_end, input_);
    ::dup2(childs_end.get(), STDIN_FILENO);
    process_.Spawn(command, {.directory = here_.get(), .console = true});
    tree_ = trees_.Watch(process_.pid(), /*leads_group=*/false);
  }

  int Move(bool parks, uint64_t seed, int times) {
    std::mt19937_64 random(seed);
    int done = 0;
    while (done < times && !process_.TryReap()) {
      std::this_thread::sleep_for(1us * (random() % 20000) * (1 + Look().size / 64_MiB));
      const bool pauses = random() % 2 == 0;
      if (pauses) trees_.Signal(tree_, SIGSTOP);
      const Bytes before = mover_.Progress().moved;
      const TreeUsage& usage = Look();
      const Bytes amount = usage.size * (0.1 + static_cast<double>(random() % 16) / 10);
      // What was spilled must bear being parked too.
      const bool spills = !parks && random() % 4 != 0;
      spills ? mover_.Spill(usage.processes, amount) : mover_.Park(usage.processes, amount);
      done += Finish().moved > before && (parks || spills) ? 1 : 0;
      // A parked process must stay still whatever it is sent.
      const bool resumes_early = random() % 2 == 0;
      if (pauses && resumes_early) trees_.Signal(tree_, SIGCONT);
      mover_.BringBack();
      Finish();
      if (pauses && !resumes_early) trees_.Signal(tree_, SIGCONT);
    }
    return done;
  }

  void Time(Bytes size) {
    while (Look().size < size) std::this_thread::sleep_for(50ms);
    const Seconds start = MonotonicNow();
    mover_.Park(Look().processes, Bytes::Unlimited());
    const Bytes parked = Finish().parked;
    const Seconds middle = MonotonicNow();
    mover_.BringBack();
    Finish();
    const std::string own = KernelFile("/proc/self/status").ReadAll();
    std::printf("%.0f %.3f %.3f %.1f\n", parked / 1_MiB, (middle - start).count(),
                (MonotonicNow() - middle).count(),
                1_KiB * FindNumber(own, "VmHWM:").value_or(0) / 1_MiB);
  }

  int Await() {
    input_ = Fd();
    const ExitStatus status = process_.Reap();
    Finish();
    return status.signal != 0 ? 128 + status.signal : status.code;
  }

 private:
  const TreeUsage& Look() {
    trees_.Sample();
    return trees_.usage(tree_);
  }

  MoveProgress Finish() {
    while (mover_.Progress().busy) std::this_thread::sleep_for(200us);
    MoveProgress progress = mover_.Progress();
    if (!progress.trouble.empty()) std::fprintf(stderr, "trouble: %s\n", progress.trouble.c_str());
    return progress;
  }

  Fd here_{::open(".", O_PATH | O_CLOEXEC)};
  Fd input_;
  Process process_;
  ProcessTrees trees_;
  TreeId tree_{};
  ScratchDisk disk_{{"."}};
  Mover mover_{disk_, 64_GiB};
};

}  // namespace
}  // namespace headroom

int main(int argc, char** argv) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  if (argc != 5) return 2;
  const std::string_view mode = argv[1];
  const int number = ParseInteger<int>(argv[3]).value_or(0);
  Trial trial(argv[4]);
  if (mode == "time") {
    trial.Time(1_MiB * number);
    return trial.Await();
  }
  const int done = trial.Move(mode == "park", ParseInteger<uint64_t>(argv[2]).value_or(0), number);
  const int status = trial.Await();
  std::printf("%d\n", done);
  return status;
}
