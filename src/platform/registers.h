// The registers of a stopped tracee: all that moving memory needs to know of the processor.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace headroom {

struct SystemCall {
  int64_t number = 0;
  std::array<uint64_t, 6> arguments{};
};

class Registers {
 public:
  // The instruction that makes a system call. Empty on a processor that we do not know.
  static std::string_view CallInstruction();
  static uint32_t Architecture();  // As the kernel's auditing numbers it.

  // Nothing if the thread is gone, or runs 32-bit code.
  static std::optional<Registers> Of(pid_t thread);
  bool WriteTo(pid_t thread) const;
  // Has a thread that is entering a system call make a harmless one instead.
  static bool CancelCall(pid_t thread);

  // The vector state that a system call would discard, which may be none. Nothing if it cannot be
  // put back.
  static std::optional<std::string> VolatileStateOf(pid_t thread);
  static bool RestoreVolatileState(pid_t thread, std::string state);

  uint64_t next_instruction() const;
  uint64_t stack() const;
  int64_t result() const;
  // The one that it is about to return from. Only x86-64 keeps enough of it to tell.
  std::optional<SystemCall> LastCall() const;
  void JumpTo(uint64_t address);
  void SetResult(int64_t result);
  // `instruction` is the address of a CallInstruction.
  void PrepareCall(const SystemCall& call, uint64_t instruction);

 private:
  std::array<uint64_t, 34> words_{};  // The kernel's user_regs_struct.
};

}  // namespace headroom
