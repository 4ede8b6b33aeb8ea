// The part of a running process's heap that has become shared mappings of a file, which the kernel
// pages in and out. The process still takes that memory for anonymous, so the few system calls that
// could tell the difference are mended as it makes them:
//
//   madvise(DONTNEED), FREE  The caller counts on zeros. A hole is punched in the file.
//   munmap, brk, mmap        Likewise, to give the disk back.
//   mremap                   It would show more of the file, or fail on several mappings. We do it.
//   fork                     The child would share the pages. The file is *frozen* first: mapped
//                            privately, and never changed again.
//   anything unusual         The range is brought back into memory first.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "platform/scratch_disk.h"
#include "platform/visit.h"

namespace headroom {

class SpilledHeap {
 public:
  using Answer = Tracer::Listener::Answer;

  // In spilled_heap.cc.
  // Moves memory to the file until none is left, or `progress` returns false. After an error that
  // is `fatal`, the process must not run.
  Result<> Spill(Visit& visit, ScratchDisk& disk, const std::function<bool(Bytes)>& progress);
  // MendNext then brings the pieces that are most in use back into memory, a part of `kept` at a
  // time. They are the last to be spilled again, until later ones have taken their place.
  void AskToRecall(Bytes kept);
  SpilledHeap ForChild() const;
  // Those that it uses, to measure. Each is listed once.
  std::vector<std::shared_ptr<const Fd>> Files() const;
  bool was_changed() const { return file_size_ > 0; }  // It must then be followed for good.

  // In spilled_calls.cc. The first two are as in Tracer::Listener. What they put off or take over
  // is done by MendNext, after whose errors the process must not run.
  Answer OnCall(pid_t thread, const SystemCall& call);
  bool OnResult(pid_t thread, const SystemCall& call, int64_t result);
  bool needs_mending() const { return !chores_.empty(); }
  Result<> MendNext(Visit& visit);

 private:
  struct Piece {
    uint64_t end = 0;
    std::shared_ptr<const Fd> file;  // Frozen, unless it is `file_`.
    uint64_t offset = 0;
    bool is_unforked = false;
  };
  // A part of one piece and of one mapping.
  struct Part {
    AddressRange range;
    int protection = 0;
    Piece piece;
  };
  struct Chore {
    enum class Kind : uint8_t { kFreeze, kBringBack, kDiscard, kRemap, kRecall };

    Kind kind;
    AddressRange range = kEverywhere;
    pid_t thread = 0;  // These two are for kRemap.
    SystemCall call{};
  };

  Result<Bytes> SpillBatch(Visit& visit, int descriptor, AddressRange range, char* buffer);
  // Maps the part's range anew: to its place in the file, or with no descriptor to zeros.
  static Result<> Map(Visit& visit, const Part& part, int sharing, int descriptor);
  Result<> Recall(Visit& visit);
  std::vector<std::pair<uint64_t, Piece>> PiecesIn(AddressRange range) const;
  std::vector<Part> PartsIn(const Visit& visit, AddressRange range) const;
  std::vector<std::pair<uint64_t, Piece>> Cut(AddressRange range);
  bool Zero(AddressRange range) const;
  void Forget(AddressRange range);  // It is no longer mapped from a file.

  Answer OnAdvice(const SystemCall& call);
  Answer PutOff(Chore::Kind kind, AddressRange range);
  Result<> Freeze(Visit& visit);
  Result<> MakeAnonymous(Visit& visit, AddressRange range, bool with_contents);
  Result<int64_t> Remap(Visit& visit, const SystemCall& call);

  std::map<uint64_t, Piece> pieces_;  // By their starts.
  std::shared_ptr<const Fd> file_;
  uint64_t file_size_ = 0;  // No offset is used twice.
  uint64_t break_ = 0;      // Where brk last left the heap's end.
  std::vector<Chore> chores_;
  Bytes kept_;
  std::deque<AddressRange> recalled_;  // The latest first.
};

}  // namespace headroom
