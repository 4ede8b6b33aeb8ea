// Mends the system calls that would show a process that its heap is a file.
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>

#include "platform/file.h"
#include "platform/spilled_heap.h"

namespace headroom {
namespace {

// The same on every architecture; older headers lack the names.
constexpr int kIoUringSetup = 425, kProcessMadvise = 440, kMseal = 462;
constexpr int kAdviseFree = 8, kAdviseCold = 20, kAdvisePopulateWrite = 23;
constexpr int kAdviseDropLocked = 24, kAdviseCollapse = 25;
constexpr int kKeepOldMapping = 4, kMapWhereFree = 0x100000;

bool IsOnlyAHint(uint64_t advice) {
  return advice <= MADV_WILLNEED || (advice >= MADV_MERGEABLE && advice <= MADV_DODUMP) ||
         (advice >= kAdviseCold && advice <= kAdvisePopulateWrite) || advice == kAdviseCollapse;
}

bool Discards(const SystemCall& call) {
  const auto advice = static_cast<int>(call.arguments[2]);
  return advice == MADV_DONTNEED || advice == kAdviseFree || advice == kAdviseDropLocked;
}

AddressRange RangeOf(const SystemCall& call) {
  return PagesOf(call.arguments[0], call.arguments[1]);
}

bool OnlyShrinks(const SystemCall& remap) {
  return PagesOf(0, remap.arguments[2]).end <= RangeOf(remap).size() &&
         (remap.arguments[3] & (MREMAP_FIXED | kKeepOldMapping)) == 0;
}

// The kernel refuses any other before it looks at the memory.
bool IsWellFormed(const SystemCall& remap) {
  const auto [from, old_size, new_size, flags, to, unused] = remap.arguments;
  const bool is_fixed = (flags & MREMAP_FIXED) != 0;
  const bool keeps_old = (flags & kKeepOldMapping) != 0;
  return from % PageSize() == 0 && old_size > 0 && new_size > 0 && flags < 8 &&
         ((flags & MREMAP_MAYMOVE) != 0 || flags == 0) && (!keeps_old || old_size == new_size) &&
         (!is_fixed ||
          (to % PageSize() == 0 && PagesOf(to, new_size).Within(RangeOf(remap)).empty()));
}

// Moves the other pages of `contents` together, and returns where they belong.
std::vector<AddressRange> DropZeroPages(AddressRange range, std::string& contents) {
  const std::string zeros(PageSize(), '\0');
  std::vector<AddressRange> runs;
  size_t kept = 0;
  for (size_t at = 0; at < range.size(); at += PageSize()) {
    if (contents.compare(at, PageSize(), zeros) == 0) continue;
    std::memmove(&contents[kept], &contents[at], PageSize());
    kept += PageSize();
    AddPage(range.start + at, runs);
  }
  return runs;
}

}  // namespace

SpilledHeap::Answer SpilledHeap::PutOff(Chore::Kind kind, AddressRange range) {
  if (PiecesIn(range).empty()) return Answer::kLetThrough;
  chores_.push_back({kind, range});
  return Answer::kPutOff;
}

SpilledHeap::Answer SpilledHeap::OnCall(pid_t thread, const SystemCall& call) {
  using Kind = Chore::Kind;
  switch (call.number) {
    case SYS_madvise:
      return OnAdvice(call);
    case SYS_mremap:
      if (!IsWellFormed(call) || OnlyShrinks(call) || PiecesIn(RangeOf(call)).empty()) break;
      chores_.push_back({Kind::kRemap, RangeOf(call), thread, call});
      return Answer::kTakeOver;
    case SYS_mprotect:  // The disk may be mounted noexec.
      if ((call.arguments[2] & ~uint64_t{PROT_READ | PROT_WRITE}) == 0) break;
      return PutOff(Kind::kBringBack, RangeOf(call));
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_pkey_mprotect:
    case kMseal:
      return PutOff(Kind::kBringBack, RangeOf(call));
    case SYS_shmat:
      if ((call.arguments[2] & SHM_REMAP) == 0) break;
      [[fallthrough]];
    case SYS_mlockall:
    case SYS_io_setup:
    case SYS_userfaultfd:
    case SYS_seccomp:
    case kIoUringSetup:
    case kProcessMadvise:
      return PutOff(Kind::kBringBack, kEverywhere);
    default:
      if (file_ && IsFork(thread, call)) {
        chores_.push_back({Kind::kFreeze});
        return Answer::kPutOff;
      }
  }
  return Answer::kLetThrough;
}

SpilledHeap::Answer SpilledHeap::OnAdvice(const SystemCall& call) {
  const AddressRange range = RangeOf(call);
  if (range.start != call.arguments[0] || IsOnlyAHint(static_cast<uint32_t>(call.arguments[2]))) {
    return Answer::kLetThrough;
  }
  if (!Discards(call)) return PutOff(Chore::Kind::kBringBack, range);
  // A file's mapping refuses MADV_FREE, and a frozen one would go back to what the file holds.
  const auto is_frozen = [this](const auto& entry) { return entry.second.file != file_; };
  if (static_cast<int>(call.arguments[2]) == kAdviseFree ||
      std::ranges::any_of(PiecesIn(range), is_frozen) || !Zero(range)) {
    return PutOff(Chore::Kind::kDiscard, range);
  }
  return Answer::kLetThrough;
}

bool SpilledHeap::OnResult(pid_t thread, const SystemCall& call, int64_t result) {
  // It may span mappings that were one before we split them.
  if (call.number == SYS_mremap && result == -EFAULT && IsWellFormed(call)) {
    chores_.push_back({Chore::Kind::kRemap, RangeOf(call), thread, call});
    return true;
  }
  if (result < 0) return false;
  const auto address = static_cast<uint64_t>(result);
  if (call.number == SYS_munmap) Forget(RangeOf(call));
  if (call.number == SYS_mmap) Forget(PagesOf(address, call.arguments[1]));
  if (call.number == SYS_mremap) {
    const AddressRange now = PagesOf(address, call.arguments[2]);
    Forget(OnlyShrinks(call) ? AddressRange{now.end, RangeOf(call).end} : now);
  }
  if (call.number == SYS_brk) {
    Forget({PagesOf(address, 0).end, PagesOf(std::exchange(break_, address), 0).end});
  }
  return false;
}

Result<> SpilledHeap::MendNext(Visit& visit) {
  const Chore chore = chores_.front();
  chores_.erase(chores_.begin());
  if (chore.kind == Chore::Kind::kFreeze) return Freeze(visit);
  if (chore.kind == Chore::Kind::kRecall) return Recall(visit);
  if (chore.kind != Chore::Kind::kRemap) {
    return MakeAnonymous(visit, chore.range, chore.kind == Chore::Kind::kBringBack);
  }
  ASSIGN_OR_RETURN(const int64_t result, Remap(visit, chore.call));
  return visit.SetResult(chore.thread, result) ? Result<>() : Error{};
}

Result<> SpilledHeap::Freeze(Visit& visit) {
  const std::shared_ptr<const Fd> file = std::exchange(file_, nullptr);
  if (!file) return {};
  ASSIGN_OR_RETURN(const int descriptor, visit.Share(*file));
  for (const Part& part : PartsIn(visit, kEverywhere)) {
    if (part.piece.file == file) RETURN_IF_ERROR(Map(visit, part, MAP_PRIVATE, descriptor));
  }
  return {};
}

Result<> SpilledHeap::MakeAnonymous(Visit& visit, AddressRange range, bool with_contents) {
  constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
  std::string contents;
  for (const auto& [part, protection, piece] : PartsIn(visit, range)) {
    if (!with_contents) {
      RETURN_IF_ERROR(Map(visit, {part, protection, piece}, kAnonymous, -1));
      continue;
    }
    contents.resize(part.size());  // No piece is larger than a batch.
    visit.Call(SYS_mprotect, part.start, part.size(), PROT_READ);
    ReadSoon(*piece.file, piece.offset, part.size());
    if (!visit.memory().Read(part, contents.data())) return Error{ErrnoText()};
    RETURN_IF_ERROR(Map(visit, {part, PROT_READ | PROT_WRITE, piece}, kAnonymous, -1));
    const std::vector<AddressRange> runs = DropZeroPages(part, contents);
    if (!visit.memory().Write(runs, contents.data()) ||
        visit.Call(SYS_mprotect, part.start, part.size(), protection) != 0) {
      return Error{ErrnoText()};
    }
  }
  Forget(range);
  return {};
}

// Does what mremap would have done to one anonymous mapping, and gives its result.
Result<int64_t> SpilledHeap::Remap(Visit& visit, const SystemCall& call) {
  const AddressRange from = RangeOf(call);
  const uint64_t size = PagesOf(0, call.arguments[2]).end;
  const uint64_t flags = call.arguments[3];
  std::vector<AddressRange> parts;
  int protection = 0;
  for (const Mapping& mapping : visit.mappings()) {
    const AddressRange part = mapping.range.Within(from);
    if (part.empty()) continue;
    const bool is_heap = mapping.has_file ? !PiecesIn(part).empty() : !mapping.is_shared;
    if (!is_heap || part.start != (parts.empty() ? from.start : parts.back().end) ||
        (!parts.empty() && mapping.protection != protection)) {
      return -EFAULT;
    }
    protection = mapping.protection;
    parts.push_back(part);
  }
  if (parts.empty() || parts.back().end != from.end) return -EFAULT;
  const auto map = [&](uint64_t start, uint64_t length, int placing) {
    return visit.Call(SYS_mmap, start, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | placing,
                      -1, 0);
  };

  const bool is_fixed = (flags & MREMAP_FIXED) != 0;
  const bool keeps_old = (flags & kKeepOldMapping) != 0;
  if (!is_fixed && !keeps_old) {
    if (map(from.end, size - from.size(), kMapWhereFree) >= 0) {
      return static_cast<int64_t>(from.start);
    }
    if ((flags & MREMAP_MAYMOVE) == 0) return -ENOMEM;
  }
  const int64_t result = is_fixed ? map(call.arguments[4], size, MAP_FIXED) : map(0, size, 0);
  if (result < 0) return result;
  const auto to = static_cast<uint64_t>(result);
  const AddressRange kept = from.Within({0, from.start + size});
  Forget({to, to + size});
  for (const AddressRange whole : parts) {
    const AddressRange part = whole.Within(kept);
    if (!part.empty() &&
        visit.Call(SYS_mremap, part.start, part.size(), part.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                   to + (part.start - from.start)) < 0) {
      return Error{"its memory could not be remapped"};
    }
  }
  for (auto [start, piece] : Cut(kept)) {
    piece.end += to - from.start;
    pieces_[to + (start - from.start)] = piece;
  }
  keeps_old ? map(from.start, from.size(), MAP_FIXED)
            : visit.Call(SYS_munmap, from.start, from.size());
  Forget(from);
  return result;
}

}  // namespace headroom
