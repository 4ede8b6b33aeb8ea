#include "platform/mover.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/text.h"
#include "platform/children.h"
#include "platform/parking.h"
#include "platform/proc_fs.h"
#include "platform/spilled_heap.h"

namespace headroom {
namespace {

// Only a signal ends a wait for tracees. This one is ignored by default, so nobody misses it.
constexpr int kNudge = SIGURG;
constexpr Bytes kSmallestMoved = 2_MiB;        // A shell or a driver is left alone.
constexpr double kRewritesBeforeRecall = 1.5;  // Times what is kept in memory.

void AcceptNudges() {
  struct sigaction action {};
  if (::sigaction(kNudge, nullptr, &action) == 0 &&
      (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)) {
    action = {};
    action.sa_handler = [](int) {};
    ::sigaction(kNudge, &action, nullptr);
  }
}

void MaskNudges(int how) {
  sigset_t nudge;
  ::sigemptyset(&nudge);
  ::sigaddset(&nudge, kNudge);
  ::pthread_sigmask(how, &nudge, nullptr);
}

bool IsStill(const ProcessUsage& process) {
  const auto stat = StatOf(process.pid);
  return stat && stat->start_ticks == process.start_ticks;
}

}  // namespace

class Mover::Worker : Tracer::Listener {
 public:
  explicit Worker(Mover& mover) : mover_(mover) {}

  void Run() {
    AcceptNudges();
    while (true) {
      MendHeaps();
      const std::optional<Order> order = TakeOrder();
      if (order && order->kind == Order::Kind::kEnd) return;
      if (order) {
        Obey(*order);
        continue;
      }
      MaskNudges(SIG_UNBLOCK);
      tracer_.Attend(/*wait=*/true);
      MaskNudges(SIG_BLOCK);
    }
  }

 private:
  // They outlive the process until the work on it is over, however it ends meanwhile.
  using Parked = std::shared_ptr<ParkedPages>;
  using Heap = std::shared_ptr<SpilledHeap>;

  // Says how things stand, and sleeps if nothing is left to do.
  std::optional<Order> TakeOrder() {
    std::unique_lock lock(mover_.mutex_);
    if (std::exchange(changed_, false)) {
      mover_.progress_.parked = {};
      for (const auto& [process, pages] : parked_) mover_.progress_.parked += pages->size();
      mover_.spill_files_ = SpillFiles();
      mover_.spilled_processes_.clear();
      for (const auto& [process, heap] : heaps_) mover_.spilled_processes_.push_back(process);
    }
    mover_.progress_.busy = mover_.order_.has_value();
    mover_.is_tracing_ = !tracer_.is_idle();
    mover_.ordered_.wait(lock, [this] { return mover_.order_ || mover_.is_tracing_; });
    return std::exchange(mover_.order_, std::nullopt);
  }

  std::vector<std::shared_ptr<const Fd>> SpillFiles() const {
    std::vector<std::shared_ptr<const Fd>> files;
    for (const auto& [process, heap] : heaps_) {
      std::ranges::copy(heap->Files(), std::back_inserter(files));
    }
    std::ranges::sort(files);
    files.erase(std::unique(files.begin(), files.end()), files.end());
    return files;
  }

  void Obey(const Order& order) {
    using Kind = Order::Kind;
    changed_ = true;
    if (order.kind == Kind::kPark || order.kind == Kind::kSpill) return MoveOut(order);
    if (order.kind == Kind::kRecall) {
      for (const auto& [process, heap] : heaps_) {
        heap->AskToRecall(order.amount / std::ssize(heaps_));
      }
      return;
    }
    if (order.kind == Kind::kKillSpilled) {
      for (const auto& [process, heap] : heaps_) tracer_.Kill(process);
      return;
    }
    while (!parked_.empty() && !HasNewOrder()) {
      const auto [process, pages] = *parked_.begin();
      order.kind == Kind::kKillParked ? Kill(process, Error{}) : BringBack(process, *pages);
    }
  }

  bool HasNewOrder() {
    const std::lock_guard lock(mover_.mutex_);
    return mover_.order_.has_value();
  }

  void Note(const Error& error, bool has_killed) {
    const std::lock_guard lock(mover_.mutex_);
    if (error.message.empty() || mover_.progress_.has_killed) return;
    mover_.progress_.trouble = error.message;
    mover_.progress_.has_killed = has_killed;
  }

  void Kill(pid_t process, const Error& why) {
    Note(why, /*has_killed=*/true);
    tracer_.Kill(process);
    parked_.erase(process);
    heaps_.erase(process);
    changed_ = true;
  }

  // It goes on unless it lacks pages, or has a call to be mended.
  void LetGo(pid_t process) {
    const auto heap = heaps_.find(process);
    if (parked_.contains(process) || (heap != heaps_.end() && heap->second->needs_mending())) {
      return;
    }
    tracer_.LetGo(process);
  }

  void MoveOut(const Order& order) {
    std::vector<ProcessUsage> processes = order.processes;
    std::ranges::sort(processes, std::greater(), &ProcessUsage::size);
    std::vector<pid_t> relatives;
    for (const ProcessUsage& process : processes) relatives.push_back(process.pid);
    Bytes left = order.amount;
    const auto progress = [&](Bytes moved) {
      const std::lock_guard lock(mover_.mutex_);
      mover_.progress_.moved += moved;
      if (order.kind == Order::Kind::kPark) mover_.progress_.parked += moved;
      return (left -= moved) > Bytes() && !mover_.order_;
    };
    for (const ProcessUsage& process : processes) {
      if (process.size < kSmallestMoved || !progress(Bytes())) break;
      if (!IsStill(process) || tracer_.ProcessOf(process.pid) != process.pid) continue;
      const Result<> result = MoveOut(order.kind, process, relatives, progress);
      if (!result.ok() && result.error().fatal) {
        Kill(process.pid, result.error());
      } else if (!result.ok()) {
        Note(result.error(), /*has_killed=*/false);
      }
      LetGo(process.pid);
    }
  }

  Result<> MoveOut(Order::Kind kind, const ProcessUsage& process, std::span<const pid_t> relatives,
                   const ParkedPages::Progress& progress) {
    const pid_t pid = process.pid;
    ASSIGN_OR_RETURN(std::string folder, mover_.disk_.Folder());
    {
      const std::lock_guard lock(mover_.mutex_);
      mover_.progress_.folder = std::move(folder);
    }
    RETURN_IF_ERROR(tracer_.Hold(pid));
    if (!IsStill(process)) return {};
    if (const auto heap = heaps_.find(pid); heap != heaps_.end()) {
      if (heap->second->needs_mending()) return {};
    }
    ASSIGN_OR_RETURN(const auto visit, Visit::Begin(tracer_, pid, /*with_details=*/true));
    RETURN_IF_ERROR(visit->CheckMovable(relatives));
    return kind == Order::Kind::kPark ? Park(pid, *visit, progress) : Spill(pid, *visit, progress);
  }

  Result<> Park(pid_t process, Visit& visit, const ParkedPages::Progress& progress) {
    if (!parked_.contains(process)) {
      ASSIGN_OR_RETURN(Fd file, mover_.disk_.NewFile());
      parked_[process] = std::make_shared<ParkedPages>(std::move(file));
    }
    const Parked pages = parked_[process];
    const ScratchDisk::Turn turn(mover_.disk_);
    Result<> result = turn.has_buffers() ? pages->Take(visit, turn, progress) : Error{};
    if (pages->size() == Bytes()) parked_.erase(process);
    return result;
  }

  Result<> Spill(pid_t process, Visit& visit, const ParkedPages::Progress& progress) {
    if (parked_.contains(process)) return {};
    if (!tracer_.CanFollow(process)) return Error{"it needs Linux 5.3"};
    if (!heaps_.contains(process)) heaps_[process] = std::make_shared<SpilledHeap>();
    const Heap heap = heaps_[process];
    Result<> result = heap->Spill(visit, mover_.disk_, progress);
    if (heap->was_changed()) {
      tracer_.Follow(process);
    } else {
      heaps_.erase(process);
    }
    return result;
  }

  void BringBack(pid_t process, ParkedPages& pages) {
    const auto progress = [this](Bytes moved) {
      const std::lock_guard lock(mover_.mutex_);
      mover_.progress_.parked -= moved;
      return !mover_.order_;
    };
    const ScratchDisk::Turn turn(mover_.disk_);
    const Result<> result =
        turn.has_buffers() ? pages.PutBack(AddressSpace(tracer_.ThreadOf(process)), turn, progress)
                           : Error{"there was no memory to read it back through"};
    if (!result.ok()) return Kill(process, result.error());
    if (pages.size() == Bytes()) parked_.erase(process);
    LetGo(process);
  }

  void MendHeaps() {
    while (true) {
      const auto next = std::ranges::find_if(heaps_, [this](const auto& entry) {
        return entry.second->needs_mending() && !parked_.contains(entry.first);
      });
      if (next == heaps_.end()) return;
      const auto [process, heap] = *next;
      if (!tracer_.Hold(process).ok()) return;  // The next event or order brings us back.
      changed_ = true;
      const Result<> result = MendNext(process, *heap);
      result.ok() ? LetGo(process) : Kill(process, result.error());
    }
  }

  Result<> MendNext(pid_t process, SpilledHeap& heap) {
    ASSIGN_OR_RETURN(const auto visit, Visit::Begin(tracer_, process, /*with_details=*/false));
    return heap.MendNext(*visit);
  }

  Answer OnCall(pid_t process, pid_t thread, const SystemCall& call) override {
    const auto heap = heaps_.find(process);
    return heap != heaps_.end() ? heap->second->OnCall(thread, call) : Answer::kLetThrough;
  }

  bool OnResult(pid_t process, pid_t thread, const SystemCall& call, int64_t result) override {
    const auto heap = heaps_.find(process);
    return heap != heaps_.end() && heap->second->OnResult(thread, call, result);
  }

  void OnFork(pid_t process, pid_t child) override {
    if (!heaps_.contains(process)) return static_cast<void>(::kill(child, SIGKILL));
    heaps_[child] = std::make_shared<SpilledHeap>(heaps_[process]->ForChild());
  }

  void OnGone(pid_t process) override {
    parked_.erase(process);
    heaps_.erase(process);
    changed_ = true;
  }

  Mover& mover_;
  Tracer tracer_{*this};
  std::map<pid_t, Parked> parked_;
  std::map<pid_t, Heap> heaps_;
  bool changed_ = false;  // Since the totals were last added up.
};

Mover::Mover(ScratchDisk& disk, Bytes memory) : disk_(disk), memory_(memory) {
  has_thread_ = thread_.Start([this] {
    {
      const std::lock_guard lock(mutex_);
      worker_id_ = static_cast<pid_t>(::syscall(SYS_gettid));
    }
    Worker(*this).Run();
    const std::lock_guard lock(mutex_);
    worker_id_ = 0;
    has_ended_ = true;
    ordered_.notify_all();
  });
}

Mover::~Mover() {
  Give({Order::Kind::kEnd});
  std::unique_lock lock(mutex_);
  while (has_thread_ && !ordered_.wait_for(lock, 1ms, [this] { return has_ended_; })) Nudge();
  lock.unlock();
  thread_.Join();
}

void Mover::Park(std::vector<ProcessUsage> processes, Bytes amount) {
  Give({Order::Kind::kPark, std::move(processes), amount});
}

void Mover::BringBack() { Give({Order::Kind::kBringBack}); }

void Mover::Spill(std::vector<ProcessUsage> processes, Bytes amount) {
  kept_ = Bytes() - amount;
  for (const ProcessUsage& process : processes) kept_ += process.size;
  Give({Order::Kind::kSpill, std::move(processes), amount});
}

// Pages that are changed again and again are written again and again, and reads wait behind that.
bool Mover::IsRewritingItsFile() {
  Bytes dirtied;
  for (const pid_t process : spilled_processes_) {
    const std::string counts = KernelFile(Concat("/proc/", process, "/io")).ReadAll();
    dirtied += Bytes(FindNumber(counts, "write_bytes:").value_or(0));
  }
  dirtied_ = std::min(dirtied_, dirtied);
  if (kept_ <= Bytes() || dirtied - dirtied_ < kept_ * kRewritesBeforeRecall) return false;
  dirtied_ = dirtied;
  return true;
}

void Mover::KillParked() { Give({Order::Kind::kKillParked}); }

void Mover::Give(Order order) {
  const std::lock_guard lock(mutex_);
  if (!progress_.has_killed) progress_.trouble = has_thread_ ? "" : "no thread can be started";
  if (!has_thread_) return;
  order_ = std::move(order);
  progress_.busy = true;
  Nudge();
}

// The signal is lost if it comes just before the worker waits, so it is repeated.
void Mover::Nudge() {
  ordered_.notify_all();
  if (order_ && is_tracing_ && worker_id_ != 0) {
    ::syscall(SYS_tgkill, ::getpid(), worker_id_, kNudge);
  }
}

MoveProgress Mover::Progress() {
  const std::lock_guard lock(mutex_);
  progress_.spilled = {};
  for (const std::shared_ptr<const Fd>& file : spill_files_) progress_.spilled += SizeOnDisk(*file);
  // A spilled process also fills the holes of its file by itself.
  Result<> room = spill_files_.empty() ? Result<>() : CheckRoomOnDisk(*spill_files_[0], Bytes());
  if (progress_.spilled / kMostOnDisk > memory_) {
    room = Error{Concat("it had ", kMostOnDisk, " times the memory on disk, which is the limit")};
  }
  if (!room.ok() && !order_) {
    progress_.trouble = room.error().message;
    progress_.has_killed = true;
    order_ = {Order::Kind::kKillSpilled};
  }
  if (!progress_.busy && !order_ && IsRewritingItsFile()) {
    order_ = {Order::Kind::kRecall, {}, kept_};
  }
  if (order_) Nudge();
  return progress_;
}

bool Mover::is_needed() {
  const std::lock_guard lock(mutex_);
  if (order_) Nudge();
  return progress_.busy || is_tracing_;
}

bool Mover::MayHold(pid_t process) {
  const std::lock_guard lock(mutex_);
  return progress_.busy || progress_.parked > Bytes() ||
         std::ranges::count(spilled_processes_, process) > 0;
}

Result<> CheckThatMemoryMoves(ScratchDisk& disk) {
  constexpr Bytes kSize = 4_MiB;
  Fd ready;
  Fd childs_end;
  const pid_t child = OpenPipe(ready, childs_end) ? ::fork() : -1;
  if (child < 0) return Error{"no process can be started"};
  if (child == 0) {
    static_cast<void>(::mmap(nullptr, kSize.count(), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
    childs_end = Fd();
    ::_exit(static_cast<int>(::sleep(60)));
  }
  childs_end = Fd();
  char nothing = 0;
  std::ignore = ::read(ready.get(), &nothing, 1);
  const auto stat = StatOf(child);
  MoveProgress progress{.trouble = "/proc is not mounted"};
  if (stat) {
    Mover mover(disk, Bytes::Unlimited());
    mover.Park({{.pid = child, .size = kSize, .start_ticks = stat->start_ticks}}, kSize);
    while ((progress = mover.Progress()).busy) std::this_thread::sleep_for(1ms);
  }
  ::kill(child, SIGKILL);
  CollectChild(child, /*wait=*/true);
  if (progress.parked > Bytes()) return {};
  return Error{progress.trouble.empty() ? "the kernel does not show its pages" : progress.trouble};
}

}  // namespace headroom
