// Borrows a thread of a held process, to make system calls in that process. Afterwards the thread
// is as it was found. If it cannot be put back, the process is killed.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/address_space.h"
#include "platform/tracer.h"

namespace headroom {

class Visit {
 public:
  // The error is empty where another try may succeed.
  static Result<std::unique_ptr<Visit>> Begin(Tracer& tracer, pid_t process, bool with_details);
  Visit(const Visit&) = delete;
  ~Visit();

  // An error unless pages may be taken from the process. It needs the details. `relatives` are
  // processes that might share its memory, besides its parent and children.
  Result<> CheckMovable(std::span<const pid_t> relatives);

  // What the call returned: minus an errno for a failure.
  template <class... Arguments>
  int64_t Call(int64_t number, Arguments... arguments) {
    return Run({number, {static_cast<uint64_t>(arguments)...}});
  }
  // Of a call that was taken over, and that any thread of the process has just left.
  bool SetResult(pid_t thread, int64_t result);
  // Gives the process a descriptor for one of our files, until the visit ends.
  Result<int> Share(const Fd& file);

  AddressSpace& memory() { return memory_; }
  const std::vector<Mapping>& mappings() const { return mappings_; }  // As it began.
  // The parts of `range` that the kernel does not write to during our calls.
  std::vector<AddressRange> Undisturbed(AddressRange range) const;

 private:
  Visit(Tracer& tracer, pid_t process, pid_t thread, const Registers& registers)
      : tracer_(tracer), process_(process), thread_(thread), memory_(thread), found_(registers) {}

  Result<> FindCallInstruction();
  void LeaveRestartableSequence();
  int64_t Run(const SystemCall& call);
  // These return the process's descriptor, or minus an errno.
  int64_t OpenThroughProc(const Fd& file);
  int64_t SendThroughSocket(const Fd& file);
  bool SharesMemoryWith(pid_t other);
  // Puts `text` on the thread's stack while `use` runs, and gives that its address.
  bool WithScratch(std::string_view text, const std::function<void(uint64_t)>& use);

  Tracer& tracer_;
  const pid_t process_;
  const pid_t thread_;
  AddressSpace memory_;
  std::vector<Mapping> mappings_;
  uint64_t instruction_ = 0;
  AddressRange kernels_page_;

  Registers found_;
  std::string found_vectors_;
  std::optional<uint64_t> found_mask_;  // Set from the first call on.
  bool broken_ = false;
  std::vector<int> shared_;
};

}  // namespace headroom
