// The killer is a shell that waits on a pipe which only we hold open. Jobs are entered in a list,
// a file in memory that it reads only after the pipe has closed, so a job costs it nothing. It then
// stops all that are listed, so that they can neither fork nor orphan their children, follows their
// descendants through /proc, and kills them all. If we end in good order, we kill it first.
//
// It is a shell because a fork would be as large as the program that embeds us, and whatever shares
// our memory is killed with us when memory runs out.
//
// Starting it would add a tenth to a build of three trivial commands, so it waits a moment. Until
// then a job has a trigger: a pipe whose closing makes the kernel kill the job's group.

#include "platform/orphan_killer.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <csignal>
#include <tuple>
#include <utility>

#include "platform/program.h"

namespace headroom {
namespace {

constexpr size_t kKillerLine = 32;
constexpr std::chrono::milliseconds kKillerDelay(10);
constexpr int kDescriptorsForTriggers = 256;  // With fewer, they would take the place of jobs.

// Its input is the pipe and its output the list. It waits for our exit to complete, since until
// then the kernel would hang up a group that it stops. The /proc of another pid namespace is of no
// use. It does not say "ninja", so as to survive `pkill -f ninja`.
constexpr const char* kKillerScript = R"sh(cd /; read -r line
read -r self line </proc/self/stat
look() {
  [ "$self" = $$ ] && read -r line <"/proc/$1/stat" && set -- ${line##*) } &&
    parent=$2 group=$3 start=${20}
}
doom() { kill -STOP -$1 $1; doomed="$doomed $1 " groups="$groups -$1" grew=1; }
tries=0
while look $$ && [ $parent = $PPID ] && [ $((tries += 1)) -lt 1000 ]; do :; done
while read -r pid since; do
  [ "$pid" ] || continue
  if [ "$since" = 0 ] || { look "$pid" && [ "$start" = "$since" ]; }; then doom $pid; fi
done <&1
for pass in 1 2 3 4 5 6 7 8; do
  [ "$grew" ] || break
  grew=
  for pid in /proc/[1-9]*; do
    pid=${pid#/proc/}
    case $doomed in *" $pid "*) continue; esac
    look $pid && case $doomed in *" $parent "* | *" $group "*) doom $pid; esac
  done
done
kill -KILL $groups $doomed)sh";

// Either end may be the first to close, so both are set alike.
void SetTrigger(const std::array<Fd, 2>& trigger, int command, int value) {
  for (const Fd& end : trigger) {
    if (end.valid()) ::fcntl(end.get(), command, value);
  }
}

}  // namespace

std::shared_ptr<OrphanKiller> OrphanKiller::Share() {
  // What it guards against happens to the whole process, so this is the process's state.
  static std::mutex mutex;
  static std::weak_ptr<OrphanKiller> current;
  const std::lock_guard lock(mutex);
  std::shared_ptr<OrphanKiller> killer = current.lock();
  if (!killer || killer->owner_ != ::getpid()) {
    current = killer = std::make_shared<OrphanKiller>();
  }
  return killer;
}

std::optional<size_t> OrphanKiller::TakeLine() {
  if (!free_lines_.empty()) {
    const size_t line = free_lines_.back();
    free_lines_.pop_back();
    return line;
  }
  if (!list_.valid()) {
    const Fd file(static_cast<int>(::syscall(SYS_memfd_create, "jobs", /*MFD_CLOEXEC*/ 1)));
    list_ = Fd(::fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }
  rlimit limit{};  // To write beyond `ulimit -f` is fatal.
  ::getrlimit(RLIMIT_FSIZE, &limit);
  if (!list_.valid() || lines_ >= limit.rlim_cur / kKillerLine) return std::nullopt;
  return lines_++;
}

bool OrphanKiller::Postpone(size_t line) {
  if (DescriptorLimit() < kDescriptorsForTriggers) return false;
  if (line >= triggers_.size() || !OpenPipe(triggers_[line][0], triggers_[line][1])) return false;
  SetTrigger(triggers_[line], F_SETSIG, SIGKILL);
  SetTrigger(triggers_[line], F_SETFL, O_ASYNC);
  timer_is_set_ = timer_is_set_ || timer_.Start([this] {
    std::unique_lock lock(mutex_);
    if (!ended_.wait_for(lock, kKillerDelay, [this] { return stop_waiting_; })) StartShell();
    stop_waiting_ = true;
  });
  return timer_is_set_ && !stop_waiting_;
}

// If it fails, the next entry tries again.
void OrphanKiller::StartShell() {
  Fd read_end;
  Fd write_end;
  if (pipe_.valid() || !OpenPipe(read_end, write_end)) return;
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, read_end.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, list_.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // Our group may die with us.
  std::array<const char*, 5> words = {"sh", "-c", kKillerScript, "headroom-orphan-killer", nullptr};
  char* const* const arguments = const_cast<char* const*>(words.data());
  const int error = ::posix_spawn(&pid_, "/bin/sh", &files, &attributes, arguments, arguments + 4);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) return;
  pipe_ = std::move(write_end);
  // A trigger would orphan the descendants before the shell could find them.
  for (const Trigger& trigger : triggers_) SetTrigger(trigger, F_SETFL, 0);
}

OrphanKiller::~OrphanKiller() {
  {
    const std::lock_guard lock(mutex_);
    stop_waiting_ = true;
  }
  ended_.notify_one();
  timer_.Join();
  // A host that reaps every child may have let the pid go to another.
  if (!pipe_.valid() || ::waitpid(pid_, nullptr, WNOHANG) != 0) return;
  ::kill(pid_, SIGKILL);
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

OrphanKiller::Entry::Entry(const std::shared_ptr<OrphanKiller>& killer, bool new_group) {
  const std::lock_guard lock(killer->mutex_);
  const std::optional<size_t> line = killer->TakeLine();
  if (!line) return;
  if (!killer->pipe_.valid() && !(new_group && killer->Postpone(*line))) killer->StartShell();
  killer_ = killer;
  line_ = *line;
}

OrphanKiller::Entry& OrphanKiller::Entry::operator=(Entry other) noexcept {
  std::swap(killer_, other.killer_);
  std::swap(line_, other.line_);
  return *this;
}

OrphanKiller::Entry::~Entry() {
  if (!killer_) return;
  Set(0);
  const std::lock_guard lock(killer_->mutex_);
  if (line_ < killer_->triggers_.size()) killer_->triggers_[line_] = Trigger();
  killer_->free_lines_.push_back(line_);
}

void OrphanKiller::Entry::Set(pid_t pid, int64_t start_ticks) const {
  if (!killer_) return;
  if (line_ < killer_->triggers_.size()) SetTrigger(killer_->triggers_[line_], F_SETOWN, -pid);
  std::array<char, kKillerLine> text{};
  text.fill(' ');
  text.back() = '\n';
  if (pid > 0) {
    std::to_chars(text.data(), &text[10], pid);
    std::to_chars(&text[11], &text.back(), start_ticks);
  }
  std::ignore = ::pwrite(killer_->list_.get(), text.data(), text.size(),
                         static_cast<off_t>(line_ * text.size()));
}

}  // namespace headroom
