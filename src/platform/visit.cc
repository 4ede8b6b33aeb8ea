#include "platform/visit.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <cstring>

#include <cerrno>

#include "base/text.h"
#include "platform/children.h"
#include "platform/directory.h"
#include "platform/proc_fs.h"

namespace headroom {
namespace {

// Requests of ptrace that older headers lack.
constexpr int kGetSignalMask = 0x420a, kSetSignalMask = 0x420b, kGetSequenceArea = 0x420f;

}  // namespace

Result<std::unique_ptr<Visit>> Visit::Begin(Tracer& tracer, pid_t process, bool with_details) {
  const pid_t thread = tracer.ThreadOf(process);
  errno = 0;
  const std::optional<Registers> registers = Registers::Of(thread);
  if (!registers) return Error{errno == ESRCH ? "" : "it is a 32-bit program"};
  std::optional<std::string> vectors = Registers::VolatileStateOf(thread);
  if (!vectors) return Error{};
  std::unique_ptr<Visit> visit(new Visit(tracer, process, thread, *registers));
  visit->found_vectors_ = *std::move(vectors);
  visit->mappings_ = visit->memory_.Mappings(with_details);
  RETURN_IF_ERROR(visit->FindCallInstruction());
  visit->LeaveRestartableSequence();
  return visit;
}

Visit::~Visit() {
  for (const int descriptor : shared_) Call(SYS_close, descriptor);
  if (!found_mask_) return;
  // At rest again, the kernel restarts any call that the thread was in.
  if (broken_ || !tracer_.ReturnToRest(thread_) || !found_.WriteTo(thread_) ||
      !Registers::RestoreVolatileState(thread_, found_vectors_) ||
      ::syscall(SYS_ptrace, kSetSignalMask, thread_, sizeof *found_mask_, &*found_mask_) != 0) {
    tracer_.Kill(process_);
  }
}

// Every process has the vDSO, and so none of its own code need be changed.
Result<> Visit::FindCallInstruction() {
  if (mappings_.empty()) return Error{};
  const auto vdso = std::ranges::find_if(mappings_, &Mapping::is_vdso);
  if (vdso == mappings_.end()) return Error{"it has no vDSO"};
  std::string code(vdso->range.size(), '\0');
  if (!memory_.Read(vdso->range, code.data())) {
    return Error{errno == ESRCH ? "" : Concat("its memory cannot be read (", ErrnoText(), ')')};
  }
  const std::string_view wanted = Registers::CallInstruction();
  const size_t alignment = wanted.size() == 4 ? 4 : 1;
  for (size_t at = code.find(wanted); at != std::string::npos; at = code.find(wanted, at + 1)) {
    if (at % alignment != 0) continue;
    instruction_ = vdso->range.start + at;
    return {};
  }
  return Error{"its vDSO makes no system call"};
}

// The kernel aborts an rseq section that was interrupted, but would not notice this one once the
// thread has run elsewhere.
void Visit::LeaveRestartableSequence() {
  struct {
    uint64_t address;
    uint32_t size, signature, flags, padding;
  } area{};
  if (::syscall(SYS_ptrace, kGetSequenceArea, thread_, sizeof area, &area) <= 0) return;
  if (area.address == 0) return;
  kernels_page_ = PagesOf(area.address, area.size);
  uint64_t current = 0;
  struct {
    uint64_t version_and_flags, start, length, abort;
  } section{};
  if (memory_.Read(AddressRange{area.address + 8, area.address + 16}, &current) && current != 0 &&
      memory_.Read(AddressRange{current, current + sizeof section}, &section) &&
      found_.next_instruction() - section.start < section.length) {
    found_.JumpTo(section.abort);
  }
}

std::vector<AddressRange> Visit::Undisturbed(AddressRange range) const {
  std::vector<AddressRange> parts = {range.Within({0, kernels_page_.start}),
                                     range.Within({kernels_page_.end, kEverywhere.end})};
  std::erase_if(parts, std::mem_fn(&AddressRange::empty));
  return parts;
}

int64_t Visit::Run(const SystemCall& call) {
  if (!found_mask_) {
    uint64_t mask = 0;
    const uint64_t all = UINT64_MAX;
    if (::syscall(SYS_ptrace, kGetSignalMask, thread_, sizeof mask, &mask) != 0) return -ESRCH;
    found_mask_ = mask;
    broken_ = ::syscall(SYS_ptrace, kSetSignalMask, thread_, sizeof all, &all) != 0;
  }
  Registers registers = found_;
  registers.PrepareCall(call, instruction_);
  broken_ = broken_ || !registers.WriteTo(thread_) || !tracer_.RunCall(thread_);
  const std::optional<Registers> after = broken_ ? std::nullopt : Registers::Of(thread_);
  return after ? after->result() : -ESRCH;
}

bool Visit::SetResult(pid_t thread, int64_t result) {
  if (thread == thread_) found_.SetResult(result);
  std::optional<Registers> registers = Registers::Of(thread);
  if (registers) registers->SetResult(result);
  return registers && registers->WriteTo(thread);
}

bool Visit::WithScratch(std::string_view text, const std::function<void(uint64_t)>& use) {
  constexpr uint64_t kRedZone = 128;
  const AddressRange scratch{found_.stack() - kRedZone - text.size(), found_.stack() - kRedZone};
  std::string before(text.size(), '\0');
  if (!memory_.Read(scratch, before.data()) || !memory_.Write(scratch, text.data())) return false;
  use(scratch.start);
  return memory_.Write(scratch, before.data());
}

// kcmp would tell, but containers forbid it.
bool Visit::SharesMemoryWith(pid_t other) {
  const std::string mark = RandomName();
  std::string seen(mark.size(), '\0');
  const auto look = [&](uint64_t at) {
    AddressSpace(other).Read(AddressRange{at, at + seen.size()}, seen.data());
  };
  return !WithScratch(mark, look) || seen == mark;
}

Result<> Visit::CheckMovable(std::span<const pid_t> relatives) {
  RETURN_IF_ERROR(memory_.CheckMovable(mappings_));
  const auto proc = std::make_unique<ProcFs>("");
  const std::optional<ProcessStat> own = StatOf(process_);
  if (!own) return Error{};
  const std::span<const pid_t> children = proc->Children(process_, *own, {});
  std::vector<pid_t> others(children.begin(), children.end());
  others.insert(others.end(), relatives.begin(), relatives.end());
  others.push_back(own->parent);
  for (const pid_t other : others) {
    if (tracer_.ProcessOf(other) == process_) continue;
    // Of two that share a memory, as after vfork, at least one has not called exec.
    const bool may_share = own->forked || StatOf(other).value_or(ProcessStat()).forked;
    if (may_share && SharesMemoryWith(other)) return Error{};
  }
  return {};
}

Result<int> Visit::Share(const Fd& file) {
  struct stat ours {};
  ::fstat(file.get(), &ours);
  for (const auto way : {&Visit::OpenThroughProc, &Visit::SendThroughSocket}) {
    const int64_t opened = (this->*way)(file);
    if (opened == -ESRCH) return Error{};
    if (opened < 0) continue;
    shared_.push_back(static_cast<int>(opened));
    // In another pid namespace the path may have named another file.
    struct stat theirs {};
    if (::stat(Concat("/proc/", thread_, "/fd/", opened).c_str(), &theirs) == 0 &&
        ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino) {
      return static_cast<int>(opened);
    }
  }
  return Error{"it cannot open our file, as in a sandbox or under another user"};
}

int64_t Visit::OpenThroughProc(const Fd& file) {
  const std::string path = Concat("/proc/", ::getpid(), "/fd/", file.get(), '\0');
  int64_t opened = -ESRCH;
  WithScratch(path,
              [&](uint64_t at) { opened = Call(SYS_openat, AT_FDCWD, at, O_RDWR | O_CLOEXEC); });
  return opened;
}

// This reaches into a sandbox, but needs Linux 5.6 and a call that Docker forbids.
int64_t Visit::SendThroughSocket(const Fd& file) {
  struct Parcel {
    std::array<int, 2> sockets;
    msghdr message;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control;
  } parcel{};
  parcel.message.msg_control = parcel.control.data();
  parcel.message.msg_controllen = parcel.control.size();
  cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  int descriptor = file.get();
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);

  int64_t result = -ESRCH;
  WithScratch(std::string(sizeof parcel, '\0'), [&](uint64_t at) {
    constexpr int kPidfdGetfd = 438;  // On every architecture; older headers lack the name.
    result = Call(SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, at);
    if (result < 0) return;
    result = -EPERM;
    if (!memory_.Read(AddressRange{at, at + sizeof parcel.sockets}, &parcel.sockets)) return;
    shared_.insert(shared_.end(), parcel.sockets.begin(), parcel.sockets.end());
    const Fd our_end(static_cast<int>(
        ::syscall(kPidfdGetfd, EndOfProcess(process_).get(), parcel.sockets[0], 0)));
    if (::sendmsg(our_end.get(), &parcel.message, MSG_DONTWAIT) != 0) return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the other process.
    parcel.message.msg_control = reinterpret_cast<void*>(at + offsetof(Parcel, control));
    parcel.control = {};
    const AddressRange there{at, at + sizeof parcel};
    if (memory_.Write(there, &parcel) &&
        Call(SYS_recvmsg, parcel.sockets[1], at + offsetof(Parcel, message),
             MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 0 &&
        memory_.Read(there, &parcel) && header->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
      result = descriptor;
    }
  });
  return result;
}

}  // namespace headroom
