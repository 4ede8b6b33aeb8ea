#include "platform/registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cstring>

namespace headroom {
namespace {

// Where each register is among the words.
struct RegisterLayout {
  std::string_view call_instruction;
  uint32_t architecture = 0;
  size_t words = 0;
  size_t next_instruction = 0, stack = 0, result = 0, number = 0;
  std::array<size_t, 6> arguments{};
};

#if defined(__x86_64__) && defined(__LP64__)
constexpr RegisterLayout kLayout{{"\x0f\x05", 2},      0xc000003e, 27, 16, 19, 10, 10,
                                 {14, 13, 12, 7, 9, 8}};
constexpr size_t kCallInProgress = 15;  // orig_rax
#elif defined(__aarch64__) && defined(__AARCH64EL__)
constexpr RegisterLayout kLayout{{"\x01\x00\x00\xd4", 4}, 0xc00000b7, 34, 32, 31, 0, 8,
                                 {0, 1, 2, 3, 4, 5}};
constexpr size_t kProcessorState = 33;
constexpr uint64_t kBranchType = 3 << 10;  // Set, it demands that the next instruction be a target.
constexpr int kCallNumberSet = 0x404, kVectorSet = 0x405, kStreamingVectorSet = 0x40b;
#else
constexpr RegisterLayout kLayout;
#endif

// How many bytes it filled, or zero.
size_t ReadSet(pid_t thread, uintptr_t set, void* bytes, size_t size) {
  iovec span{bytes, size};
  return ::ptrace(PTRACE_GETREGSET, thread, set, &span) == 0 ? span.iov_len : 0;
}

bool WriteSet(pid_t thread, uintptr_t set, void* bytes, size_t size) {
  iovec span{bytes, size};
  return ::ptrace(PTRACE_SETREGSET, thread, set, &span) == 0;
}

}  // namespace

std::string_view Registers::CallInstruction() { return kLayout.call_instruction; }
uint32_t Registers::Architecture() { return kLayout.architecture; }

std::optional<Registers> Registers::Of(pid_t thread) {
  Registers registers;
  const size_t size = ReadSet(thread, NT_PRSTATUS, registers.words_.data(), sizeof words_);
  if (kLayout.call_instruction.empty() || size != kLayout.words * sizeof(uint64_t)) {
    return std::nullopt;
  }
  return registers;
}

bool Registers::WriteTo(pid_t thread) const {
  auto words = words_;
  return WriteSet(thread, NT_PRSTATUS, words.data(), kLayout.words * sizeof(uint64_t));
}

uint64_t Registers::next_instruction() const { return words_[kLayout.next_instruction]; }
uint64_t Registers::stack() const { return words_[kLayout.stack]; }
int64_t Registers::result() const { return static_cast<int64_t>(words_[kLayout.result]); }
void Registers::JumpTo(uint64_t address) { words_[kLayout.next_instruction] = address; }
void Registers::SetResult(int64_t result) { words_[kLayout.result] = result; }

std::optional<SystemCall> Registers::LastCall() const {
  SystemCall call{.number = -1};
#if defined(__x86_64__) && defined(__LP64__)
  call.number = static_cast<int64_t>(words_[kCallInProgress]);
#endif
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    call.arguments[i] = words_[kLayout.arguments[i]];
  }
  return call.number >= 0 ? std::optional(call) : std::nullopt;
}

void Registers::PrepareCall(const SystemCall& call, uint64_t instruction) {
  JumpTo(instruction);
  words_[kLayout.number] = call.number;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    words_[kLayout.arguments[i]] = call.arguments[i];
  }
#if defined(__x86_64__) && defined(__LP64__)
  words_[kCallInProgress] = -1;  // Or the kernel would restart the call that the thread was in.
#elif defined(__aarch64__) && defined(__AARCH64EL__)
  words_[kProcessorState] &= ~kBranchType;
#endif
}

#if defined(__aarch64__) && defined(__AARCH64EL__)

bool Registers::CancelCall(pid_t thread) {
  int number = SYS_getpid;
  return WriteSet(thread, kCallNumberSet, &number, sizeof number);
}

std::optional<std::string> Registers::VolatileStateOf(pid_t thread) {
  const auto live_part = [thread](int set) {
    struct Header {
      uint32_t size, largest_size;
      uint16_t length, largest_length, flags, reserved;
    } header{};
    const bool is_live =
        ReadSet(thread, set, &header, sizeof header) > 0 && (header.flags & 1) != 0;
    std::string state(is_live ? header.size : 0, '\0');
    if (is_live) state.resize(ReadSet(thread, set, state.data(), state.size()));
    return state;
  };
  if (!live_part(kStreamingVectorSet).empty()) return std::nullopt;
  return live_part(kVectorSet);
}

bool Registers::RestoreVolatileState(pid_t thread, std::string state) {
  return state.empty() || WriteSet(thread, kVectorSet, state.data(), state.size());
}

#else

bool Registers::CancelCall([[maybe_unused]] pid_t thread) {
#if defined(__x86_64__) && defined(__LP64__)
  std::optional<Registers> registers = Of(thread);
  if (registers) registers->words_[kCallInProgress] = SYS_getpid;
  return registers && registers->WriteTo(thread);
#else
  return false;
#endif
}

std::optional<std::string> Registers::VolatileStateOf(pid_t /*thread*/) { return ""; }
// NOLINTNEXTLINE(performance-unnecessary-value-param): other processors write through it.
bool Registers::RestoreVolatileState(pid_t /*thread*/, std::string /*state*/) { return true; }

#endif

}  // namespace headroom
