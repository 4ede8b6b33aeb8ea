#include "platform/parking.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <deque>

#include "base/hash.h"
#include "base/text.h"
#include "platform/file.h"
#include "platform/thread.h"

namespace headroom {
namespace {

// The disk works on one batch while we copy the next.
class InBackground {
 public:
  explicit InBackground(const std::function<Result<>()>& work) {
    if (!thread_.Start([this, work] { result_ = work(); })) result_ = work();
  }
  Result<> Finish() {
    thread_.Join();
    return result_;
  }

 private:
  Result<> result_;
  Thread thread_;
};

}  // namespace

// Goes through a process's own pages, a batch at a time.
class ParkedPages::Finder {
 public:
  explicit Finder(Visit& visit) : memory_(visit.memory()) {
    for (const Mapping& mapping : visit.mappings()) {
      if (!mapping.IsWorthMoving() || mapping.has_file) continue;
      for (const AddressRange range : visit.Undisturbed(mapping.range)) ahead_.push_back(range);
    }
  }

  Batch Next() {
    Batch batch;
    while (!ahead_.empty() && batch.size < ScratchDisk::kBatchSize) {
      AddressRange& rest = ahead_.front();
      const std::vector<PageState> states =
          memory_.States(rest.Within({rest.start, rest.start + ScratchDisk::kBatchSize}));
      for (size_t i = 0; i < states.size() && batch.size < ScratchDisk::kBatchSize; ++i) {
        if (states[i] == PageState::kOwn) Add({rest.start, rest.start + PageSize()}, batch);
        if (states[i] == PageState::kOther) joins_ = false;
        rest.start += PageSize();
      }
      if (!states.empty() && !rest.empty()) continue;
      ahead_.pop_front();
      joins_ = false;
    }
    joins_ = false;
    return batch;
  }

 private:
  void Add(AddressRange page, Batch& batch) {
    if (!std::exchange(joins_, true)) batch.spans.push_back(page);
    AddPage(page.start, batch.runs);
    batch.spans.back().end = page.end;
    batch.size += page.size();
  }

  AddressSpace& memory_;
  std::deque<AddressRange> ahead_;
  bool joins_ = false;  // Nothing that must stay lies between the last page found and here.
};

ParkedPages::ParkedPages(Fd file)
    : file_(std::move(file)), is_direct_(::fcntl(file_.get(), F_SETFL, O_DIRECT) == 0) {}

Result<> ParkedPages::Write(const Batch& batch, const char* bytes) const {
  RETURN_IF_ERROR(CheckRoomOnDisk(file_, Bytes(static_cast<int64_t>(batch.size))));
  RETURN_IF_ERROR(WriteAt(file_, bytes, batch.size, batch.offset));
  if (is_direct_) return {};
  if (::fdatasync(file_.get()) != 0) return Error{ErrnoText()};
  ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
  return {};
}

Result<> ParkedPages::Take(Visit& visit, const ScratchDisk::Turn& turn, const Progress& progress) {
  Finder finder(visit);
  uint64_t offset = size_.count();
  const auto copy_next = [&](char* bytes) {
    Batch batch = finder.Next();
    if (!visit.memory().Read(batch.runs, bytes)) return Batch();  // It has been killed.
    batch.offset = std::exchange(offset, offset + batch.size);
    batch.checksum = Hash({bytes, static_cast<size_t>(batch.size)});
    return batch;
  };
  // Frees what has been written, and says whether to go on.
  const auto drop = [&](Batch written) {
    if (written.size == 0) return true;
    for (const AddressRange span : std::exchange(written.spans, {})) {
      visit.Call(SYS_madvise, span.start, span.size(), MADV_DONTNEED);
    }
    const Bytes size(static_cast<int64_t>(written.size));
    size_ += size;
    batches_.push_back(std::move(written));
    return progress(size);
  };

  Batch written;
  Batch copied = copy_next(turn.buffer(0));
  for (size_t i = 0; copied.size > 0; ++i) {
    InBackground writing([&] { return Write(copied, turn.buffer(i)); });
    Batch next = drop(std::move(written)) ? copy_next(turn.buffer(i + 1)) : Batch();
    RETURN_IF_ERROR(writing.Finish());
    written = std::exchange(copied, std::move(next));
  }
  drop(std::move(written));
  return {};
}

Result<> ParkedPages::PutBack(const AddressSpace& memory, const ScratchDisk::Turn& turn,
                              const Progress& progress) {
  std::mutex mutex;
  bool goes_on = true;
  // The last first, so that what is left is still the start of the file.
  const auto lane = [&](char* bytes) -> Result<> {
    for (std::unique_lock lock(mutex); goes_on && !batches_.empty();) {
      const Batch batch = std::move(batches_.back());
      batches_.pop_back();
      lock.unlock();
      RETURN_IF_ERROR(ReadAt(file_, bytes, batch.size, batch.offset));
      if (Hash({bytes, static_cast<size_t>(batch.size)}) != batch.checksum) {
        return Error{"the disk gave back other bytes than were written"};
      }
      if (!memory.Write(batch.runs, bytes)) return Error{errno == ESRCH ? "" : ErrnoText()};
      lock.lock();
      const Bytes size(static_cast<int64_t>(batch.size));
      size_ -= size;
      goes_on &= progress(size);
    }
    return {};
  };
  // Giving a process new pages takes as long as a fast disk does, so there are two of these.
  InBackground other([&] { return lane(turn.buffer(1)); });
  Result<> own = lane(turn.buffer(0));
  RETURN_IF_ERROR(other.Finish());
  return own;
}

}  // namespace headroom
