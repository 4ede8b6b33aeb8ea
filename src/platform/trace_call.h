// ptrace, and the stops that wait reports of a tracee.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace headroom {

inline constexpr int kCallStop = SIGTRAP | 0x80;
inline constexpr int kRestEvent = 128;  // PTRACE_EVENT_STOP

// The C libraries disagree on the type of the first argument.
inline int64_t Trace(int request, pid_t thread, uintptr_t address = 0, uintptr_t data = 0) {
  return ::syscall(SYS_ptrace, request, thread, address, data);
}

// Its process has been stopped by a signal, and is to stay so.
inline bool IsGroupStop(int stop) { return stop >> 8 == kRestEvent && (stop & 0xff) != SIGTRAP; }

}  // namespace headroom
