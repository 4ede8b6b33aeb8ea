#include "platform/spilled_heap.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

#include "base/text.h"
#include "platform/file.h"

namespace headroom {
namespace {

// Half of the kernel's usual limit. The rest is the process's to use.
constexpr size_t kMostMappings = 32000;
constexpr Bytes kSmallestSpilled = 16_KiB;

// What a process has had longest is likeliest to be cold: the bottom of the brk heap, and then the
// top of the other mappings, which the kernel hands out downwards.
std::vector<AddressRange> OldestFirst(const Visit& visit,
                                      const std::function<bool(const Mapping&)>& is_ours) {
  std::vector<AddressRange> heap;
  std::vector<AddressRange> others;
  for (const Mapping& mapping : visit.mappings()) {
    if (!mapping.IsWorthMoving() || mapping.is_stack || mapping.anonymous < kSmallestSpilled ||
        (mapping.has_file && !is_ours(mapping))) {
      continue;
    }
    for (AddressRange rest : visit.Undisturbed(mapping.range)) {
      while (!rest.empty()) {
        const uint64_t end = (rest.start | (ScratchDisk::kBatchSize - 1)) + 1;
        (mapping.is_heap ? heap : others).push_back(rest.Within({0, end}));
        rest.start = end;
      }
    }
  }
  heap.insert(heap.end(), others.rbegin(), others.rend());
  return heap;
}

}  // namespace

Result<> SpilledHeap::Map(Visit& visit, const Part& part, int sharing, int descriptor) {
  const auto [start, size] = std::pair(part.range.start, part.range.size());
  const int64_t mapped =
      visit.Call(SYS_mmap, start, size, part.protection, sharing | MAP_FIXED | MAP_NORESERVE,
                 descriptor, descriptor >= 0 ? part.piece.offset : 0);
  // What was there may be gone all the same.
  if (mapped < 0) {
    return Error{mapped == -ESRCH ? "" : ErrnoText(static_cast<int>(-mapped)), /*fatal=*/true};
  }
  if (descriptor >= 0) visit.Call(SYS_madvise, start, size, MADV_RANDOM);
  if (part.piece.is_unforked) visit.Call(SYS_madvise, start, size, MADV_DONTFORK);
  return {};
}

Result<> SpilledHeap::Spill(Visit& visit, ScratchDisk& disk,
                            const std::function<bool(Bytes)>& progress) {
  if (visit.mappings().size() > kMostMappings) return Error{"it has too many mappings"};
  if (!file_) {
    ASSIGN_OR_RETURN(Fd file, disk.NewFile());
    file_ = std::make_shared<const Fd>(std::move(file));
  }
  ASSIGN_OR_RETURN(const int descriptor, visit.Share(*file_));
  break_ = visit.Call(SYS_brk, 0);
  const ScratchDisk::Turn turn(disk);
  if (!turn.has_buffers()) return Error{};
  const auto is_ours = [this](const Mapping& mapping) { return !PiecesIn(mapping.range).empty(); };
  std::vector<AddressRange> ranges = OldestFirst(visit, is_ours);
  std::stable_partition(ranges.begin(), ranges.end(), [this](AddressRange range) {
    return std::ranges::all_of(recalled_,
                               [range](AddressRange hot) { return hot.Within(range).empty(); });
  });
  for (const AddressRange range : ranges) {
    ASSIGN_OR_RETURN(const Bytes freed, SpillBatch(visit, descriptor, range, turn.buffer(0)));
    if (freed > Bytes() && !progress(freed)) break;
  }
  return {};
}

// Returns how much memory that has freed.
Result<Bytes> SpilledHeap::SpillBatch(Visit& visit, int descriptor, AddressRange range,
                                      char* buffer) {
  std::vector<PageState> states = visit.memory().States(range);
  const auto own = static_cast<int64_t>(std::ranges::count(states, PageState::kOwn));
  if (own == 0) return Bytes();
  // What is absent from a frozen piece is in that file, and does not read as zeros.
  if (!PiecesIn(range).empty()) std::ranges::fill(states, PageState::kOther);
  std::vector<AddressRange> runs;
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i] != PageState::kAbsent) AddPage(range.start + i * PageSize(), runs);
  }
  RETURN_IF_ERROR(CheckRoomOnDisk(*file_, range.bytes()));
  if (!visit.memory().Read(runs, buffer)) return Error{};

  const uint64_t offset = std::exchange(file_size_, file_size_ + range.size());
  const int file = file_->get();
  if (::ftruncate(file, static_cast<off_t>(file_size_)) != 0) return Error{ErrnoText()};
  // A page at a time, or the cache would make large folios, which one changed byte writes again.
  for (const AddressRange run : runs) {
    for (uint64_t at = run.start; at < run.end; at += PageSize(), buffer += PageSize()) {
      RETURN_IF_ERROR(WriteAt(*file_, buffer, PageSize(), offset + (at - range.start)));
    }
  }
  // The pages stay in the cache, but are free for the taking only once they are clean. An error
  // that came to light later would also be too late.
  constexpr int kWriteAndWait =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  if (::sync_file_range(file, static_cast<off_t>(offset), range.bytes().count(), kWriteAndWait) !=
      0) {
    return Error{ErrnoText()};
  }
  const auto mapping = std::ranges::upper_bound(visit.mappings(), range.start, {},
                                                [](const Mapping& m) { return m.range.end; });
  const Piece piece{range.end, file_, offset, mapping->is_unforked};
  RETURN_IF_ERROR(Map(visit, {range, PROT_READ | PROT_WRITE, piece}, MAP_SHARED, descriptor));
  Forget(range);
  pieces_[range.start] = piece;
  return Bytes(own * static_cast<int64_t>(PageSize()));
}

void SpilledHeap::AskToRecall(Bytes kept) {
  kept_ = kept;
  chores_.push_back({Chore::Kind::kRecall});
}

// The kernel keeps mapped what is used most, so that is the measure.
Result<> SpilledHeap::Recall(Visit& visit) {
  constexpr double kShareAtOnce = 0.25, kShareInAll = 0.85, kLeastInUse = 0.4;
  std::multimap<double, AddressRange, std::greater<>> by_use;
  for (const auto& [start, piece] : PiecesIn(kEverywhere)) {
    const std::vector<PageState> states = visit.memory().States({start, piece.end});
    const auto absent = static_cast<double>(std::ranges::count(states, PageState::kAbsent));
    if (!states.empty()) {
      by_use.emplace(1 - absent / static_cast<double>(states.size()),
                     AddressRange{start, piece.end});
    }
  }
  Bytes left = kept_ * kShareAtOnce;
  for (const auto& [use, range] : by_use) {
    if (use < kLeastInUse || (left -= range.bytes()) < Bytes()) break;
    if (visit.Undisturbed(range) != std::vector{range}) continue;
    RETURN_IF_ERROR(MakeAnonymous(visit, range, /*with_contents=*/true));
    recalled_.push_front(range);
  }
  left = kept_ * kShareInAll;
  std::erase_if(recalled_,
                [&left](AddressRange range) { return (left -= range.bytes()) < Bytes(); });
  return {};
}

SpilledHeap SpilledHeap::ForChild() const {
  SpilledHeap child;
  child.pieces_ = pieces_;
  std::erase_if(child.pieces_, [](const auto& entry) { return entry.second.is_unforked; });
  child.file_size_ = file_size_;
  child.break_ = break_;
  return child;
}

std::vector<std::shared_ptr<const Fd>> SpilledHeap::Files() const {
  std::vector<std::shared_ptr<const Fd>> files;
  for (const auto& [start, piece] : pieces_) {
    if (std::ranges::count(files, piece.file) == 0) files.push_back(piece.file);
  }
  return files;
}

// Cut to fit the range.
std::vector<std::pair<uint64_t, SpilledHeap::Piece>> SpilledHeap::PiecesIn(
    AddressRange range) const {
  std::vector<std::pair<uint64_t, Piece>> found;
  auto next = pieces_.upper_bound(range.start);
  if (next != pieces_.begin()) --next;
  for (; next != pieces_.end() && next->first < range.end; ++next) {
    const auto& [start, piece] = *next;
    const AddressRange part = range.Within({start, piece.end});
    if (part.empty()) continue;
    found.emplace_back(part.start, Piece{part.end, piece.file, piece.offset + (part.start - start),
                                         piece.is_unforked});
  }
  return found;
}

std::vector<SpilledHeap::Part> SpilledHeap::PartsIn(const Visit& visit, AddressRange range) const {
  std::vector<Part> parts;
  for (const Mapping& mapping : visit.mappings()) {
    if (!mapping.has_file) continue;
    for (const auto& [start, piece] : PiecesIn(mapping.range.Within(range))) {
      parts.push_back({{start, piece.end}, mapping.protection, piece});
    }
  }
  return parts;
}

// Takes the range out of the table, and returns what was there.
std::vector<std::pair<uint64_t, SpilledHeap::Piece>> SpilledHeap::Cut(AddressRange range) {
  std::vector<std::pair<uint64_t, Piece>> cut = PiecesIn(range);
  for (const auto& [start, part] : cut) {
    const auto whole = std::prev(pieces_.upper_bound(start));
    if (whole->second.end > part.end) {
      pieces_[part.end] = {whole->second.end, part.file, part.offset + (part.end - start),
                           part.is_unforked};
    }
    whole->second.end = start;
    if (whole->first == start) pieces_.erase(whole);
  }
  return cut;
}

bool SpilledHeap::Zero(AddressRange range) const {
  return std::ranges::all_of(PiecesIn(range), [this](const auto& entry) {
    const auto& [start, piece] = entry;
    return piece.file != file_ || PunchHole(*file_, piece.offset, piece.end - start);
  });
}

void SpilledHeap::Forget(AddressRange range) {
  Zero(range);
  Cut(range);
}

}  // namespace headroom
