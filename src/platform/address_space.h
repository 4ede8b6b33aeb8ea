// Another process's memory, as /proc and process_vm_readv show it.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - start; }
  Bytes bytes() const { return Bytes(static_cast<int64_t>(size())); }
  bool empty() const { return start >= end; }
  bool operator==(const AddressRange&) const = default;
  AddressRange Within(AddressRange other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
};

inline constexpr AddressRange kEverywhere{0, UINT64_MAX};

uint64_t PageSize();
// The whole pages that hold `size` bytes from `start`.
AddressRange PagesOf(uint64_t start, uint64_t size);
void AddPage(uint64_t start,
             std::vector<AddressRange>& runs);  // To the last run, if it follows on.

struct Mapping {
  AddressRange range;
  int protection = 0;  // As mmap takes it.
  bool is_shared = false;
  bool has_file = false;
  bool is_heap = false;  // The one that brk grows.
  bool is_stack = false;
  bool is_vdso = false;
  // A device or the kernel's asynchronous I/O can then write to any page of the process.
  bool invites_writers = false;

  // Only with details:
  Bytes anonymous;
  bool is_unforked = false;  // By MADV_DONTFORK, as V8 marks its heap.
  bool is_plain = true;      // Not locked, sealed, watched or otherwise special.

  // Whether it is ordinary, writable memory, and not so sparse that finding its pages takes long.
  bool IsWorthMoving() const;
};

// Takes in one line of /proc/PID/maps or smaps.
void ParseMappingLine(std::string_view line, std::vector<Mapping>& mappings);

enum class PageState : uint8_t {
  kAbsent,
  kOwn,    // Anonymous and mapped here alone, so that dropping it frees memory.
  kOther,  // Still shared after a fork, swapped out, or a file's.
};

class AddressSpace {
 public:
  // Through any of its living threads.
  explicit AddressSpace(pid_t thread) : thread_(thread) {}

  // Details cost a walk of the page tables.
  std::vector<Mapping> Mappings(bool with_details) const;
  // One for each page. Empty if they cannot be read.
  std::vector<PageState> States(AddressRange range);
  // An error unless it is safe to take pages from the process, and to have it make calls.
  Result<> CheckMovable(std::span<const Mapping> mappings) const;

  // The ranges lie one after another in `bytes`. There may be up to 1,024.
  bool Read(std::span<const AddressRange> ranges, void* bytes) const;
  bool Write(std::span<const AddressRange> ranges, const void* bytes) const;
  bool Read(AddressRange range, void* bytes) const { return Read({&range, 1}, bytes); }
  bool Write(AddressRange range, const void* bytes) const { return Write({&range, 1}, bytes); }

 private:
  pid_t thread_;
  Fd page_map_;
};

}  // namespace headroom
