// Only a process between a build tool and its compiler can hide a death from the tool. The launcher
// is that and no more: it runs its child again if the kernel killed it, and if a second run can
// give what the first would have. Its errors are held back until an attempt counts. What it writes
// to stdout is passed on at once, since the tool may be talking to it.
#include "guard/launcher.h"

#include <csignal>

#include "base/text.h"
#include "guard/part_name.h"
#include "platform/clock.h"
#include "platform/poller.h"
#include "platform/program.h"
#include "platform/sensor.h"
#include "toolchain/signs.h"

namespace headroom {
namespace {

constexpr int kMostAttempts = 4;
constexpr size_t kMostHeldErrors = 1 << 20;
// cargo starts a crate's dependents when rustc prints this, and panics if it comes twice.
constexpr std::string_view kAnnouncement = R"("emit":"metadata")";
constexpr Seconds kLongestWaitForRoom = 10s;  // For each attempt that it has had.
constexpr Seconds kLookAgainForRoom = 50ms;

// Whether the command alone shows that it must run only once.
bool RunsOnce(const Program& compiler) {
  const Result<Directory> here = Directory::Open(".");
  if (!here.ok()) return true;
  const Errand errand{compiler.arguments, AbsolutePathOf(*here)};
  const std::vector<std::string> words = AllWordsOf(errand, *here);
  const Operands operands = OperandsIn(words, errand, *here);
  // A compiler reads stdin only when told to. Of another program, we could not tell that it had.
  const bool may_be_fed = RoleOfProgram(compiler.path) == Role::kOther && StdinState::Now().is_open;
  return operands.name.empty() || operands.streams || operands.in_place || may_be_fed;
}

class Launcher {
 public:
  explicit Launcher(const Program& compiler) : compiler_(compiler) {}

  [[noreturn]] void Run() {
    for (int attempt = 1;; ++attempt) {
      const std::optional<uint64_t> kills = sensor_.ReadOomKills();
      const StdinState stdin_before = StdinState::Now();
      HeldOutput output;
      const ExitStatus status = Attempt(output);
      const bool can_repeat = attempt < kMostAttempts && !was_signalled_ &&
                              !output.has_passed_on() && StdinState::Now() == stdin_before;
      if (!can_repeat || sensor_.ReadOomKills() == kills || !WasKilled(status, output.errors())) {
        signals_.Restore();
        output.PassOnErrors();
        const bool hides_loss = output.has_lost_some() && status.code == 0 && status.signal == 0;
        ExitAs(hides_loss ? ExitStatus{.code = 1} : status);
      }
      WaitForRoom(status.largest_process * 2, kLongestWaitForRoom * attempt);
    }
  }

 private:
  ExitStatus Attempt(HeldOutput& output) {
    Child child(compiler_, signals_, [&output] { output.BecomeStandardStreams(); });
    if (child.pid() < 0) {  // At the limit on processes, this needs one less.
      signals_.Restore();
      Become(compiler_);
    }
    while (true) {
      Poller poller;
      for (const int fd : signals_.fds()) poller.Add(fd);
      for (const int fd : output.fds()) poller.Add(fd);
      poller.Wait(1h);
      signals_.StopIfAsked(child);
      while (const std::optional<SignalQueue::Signal> signal = signals_.Take()) {
        if (signal->is_ours_alone) child.Signal(signal->number);
        was_signalled_ |= signal->asks_to_end();
      }
      const std::optional<ExitStatus> status = child.ReapAll();
      output.Read();
      if (output.errors().size() > kMostHeldErrors || output.has_passed_on() ||
          Contains(output.errors(), kAnnouncement)) {
        output.PassOnErrors();
      }
      if (status) return *status;
    }
  }

  // A driver reports its killed child in words, or like ccache as 255 and no more.
  static bool WasKilled(const ExitStatus& status, std::string_view errors) {
    if (status.signal != 0 || status.code == 0) return status.signal == SIGKILL;
    const OutputSigns signs = ReadSigns(errors);
    return status.code == 128 + SIGKILL || signs.killed || signs.signalled || Trim(errors).empty();
  }

  void WaitForRoom(Bytes wanted, Seconds longest) {
    for (const Seconds deadline = MonotonicNow() + longest; MonotonicNow() < deadline;) {
      Poller poller;
      poller.Add(signals_.fds()[0]);
      poller.Wait(kLookAgainForRoom);
      while (const std::optional<SignalQueue::Signal> signal = signals_.Take()) {
        if (signal->asks_to_end()) ExitAs({.signal = signal->number});
      }
      const MemoryReading memory = sensor_.Read();
      if (memory.headroom > std::min(wanted, memory.limit * 0.75)) return;
    }
  }

  const Program& compiler_;
  const SignalQueue signals_;
  Sensor sensor_;
  bool was_signalled_ = false;
};

}  // namespace

void RunLauncher(const Program& compiler) {
  if (RunsOnce(compiler)) Become(compiler);
  Launcher(compiler).Run();
}

}  // namespace headroom
