// The hook: a library that every process of a guarded build loads. Its constructor runs before
// main, and if it finds itself in what may be a compiler, it replaces the process with the shim.
// The build tool goes on waiting for the same pid, and never knows.
//
// It interposes nothing and allocates nothing. It only sifts by name, generously; the shim decides.
// Whenever it is in doubt it returns, and the program runs as if it were not there.

#include "preload/hook.h"

#include <alloca.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

// Null under another C library, which passes no arguments to constructors.
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* gnu_get_libc_version();

// AddressSanitizer refuses to start behind a preloaded library, unless told that it is harmless.
// This holds even when a test sets ASAN_OPTIONS to something of its own.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

namespace headroom {
namespace {

char* ValueIn(char** environment, const char* name) {
  const size_t length = std::strlen(name);
  for (; *environment != nullptr; ++environment) {
    char* const entry = *environment;
    if (std::strncmp(entry, name, length) == 0 && entry[length] == '=') return entry + length + 1;
  }
  return nullptr;
}

const char* FileNameOf(const char* path) {
  const char* const slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

// Whether `name` is one of `programs`, but for a target before it and a version after it.
bool Resembles(const char* name, const char* programs) {
  for (size_t length = 0; *programs != '\0'; programs += length + (programs[length] == ' ')) {
    length = std::strcspn(programs, " ");
    for (const char* part = name; *part != '\0'; ++part) {
      if ((part == name || part[-1] == '-') && std::strncmp(part, programs, length) == 0 &&
          std::strchr("-.0123456789", part[length]) != nullptr) {  // The NUL is found too.
        return true;
      }
    }
  }
  return false;
}

// A pass is good once. It is spoilt in place: removing it would move what follows the environment.
bool UsePass(char* pass) {
  if (pass == nullptr) return false;
  pid_t pid = 0;
  for (; *pass >= '0' && *pass <= '9' && pid < (1 << 24); *pass++ = '0') {
    pid = pid * 10 + (*pass - '0');
  }
  return pid == ::getpid();
}

[[gnu::constructor]] void HandOverToShim(int count, char** arguments, char** environment) {
  if (gnu_get_libc_version == nullptr || count < 1 || environment == nullptr) return;
  const char* const guard = ValueIn(environment, kGuardVariable);
  const char* const shim = ValueIn(environment, kShimVariable);
  const char* const programs = ValueIn(environment, kProgramsVariable);
  if (guard == nullptr || shim == nullptr || programs == nullptr) return;
  const char* const name = FileNameOf(arguments[0]);
  if (!Resembles(name, programs) || UsePass(ValueIn(environment, kPassVariable))) return;

  // The shim must be able to start just this again. It could not, if this is the interpreter of a
  // script, or if the loader was run by hand with options of its own.
  const int saved_errno = errno;
  const auto* const path = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  if (path != nullptr && std::strcmp(FileNameOf(path), name) == 0 && ::getauxval(AT_BASE) != 0 &&
      ::access(guard, W_OK) == 0) {
    auto** const words = static_cast<const char**>(alloca((count + 3) * sizeof(char*)));
    words[0] = kShimName;
    words[1] = path;
    std::memcpy(words + 2, arguments, (count + 1) * sizeof(char*));
    ::execve(shim, const_cast<char**>(words), environment);
  }
  errno = saved_errno;
}

}  // namespace
}  // namespace headroom
