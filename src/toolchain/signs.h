// Finds the signs of a kill, a crash or a plain error in what a failed command printed.
#pragma once

#include <string_view>

namespace headroom {

struct OutputSigns {
  bool killed = false;      // A child died of SIGKILL.
  bool terminated = false;  // Of SIGTERM.
  bool crashed = false;     // Of SIGSEGV.
  bool bus_error = false;   // Of SIGBUS, as when the disk fills under a mapped file.
  bool signalled = false;   // Of a signal whose name is in another language.
  bool allocation_failed = false;
  bool disk_full = false;
  bool cannot_fork = false;  // No further process or thread was allowed.
  bool plain_error = false;  // Something says what is wrong with the job itself.
  bool diagnostic = false;   // A message about a line of source, in whatever language.
};

// A diagnostic, and the source that it quotes, can say anything: only tools' own words count.
OutputSigns ReadSigns(std::string_view output);

}  // namespace headroom
