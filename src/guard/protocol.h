// What a shim and the guard say to each other. One connection is one job:
//
//   shim    Offer        Started  [Ask]  [Continued]  Ended           (from Start again)
//   guard          Start     [Evict]  [Speak]                Start | Finish
//
// If the guard hangs up, at whatever point, the shim goes on without it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headroom {

enum class Says : uint8_t {
  // From the shim.
  kOffer,      // All the texts, `variables` (the whole environment), `once`, `stdin_source`.
  kStarted,    // `apart`. Sent by the compiler's process, so that the kernel gives its pid.
  kAsk,        // May it pass on output now? The build tool is waiting for it.
  kContinued,  // The user had suspended the job, which stays stopped until the guard says.
  kEnded,      // `code`, `signal`, `largest_process`, `output` (the end of stderr), `once`,
               // `interrupted`.
  // From the guard.
  kStart,   // `variables`, `first_to_die`, and `command` if the shim's own will not do.
  kEvict,   // The attempt is about to be ended, and will not count.
  kSpeak,   // Yes. The job will then not be evicted.
  kFinish,  // There will be no other attempt. End with `code` or `signal`.
};

struct Message {
  Says says = Says::kOffer;
  bool once = false;         // It cannot be run again.
  bool interrupted = false;  // The build tool or the user has sent it a signal.
  bool apart = false;        // It leads a process group.
  bool first_to_die = false;
  int32_t code = 0;
  int32_t signal = 0;
  int64_t largest_process = 0;
  int64_t stdin_source = 0;  // As in StdinState.
  std::string command;       // For /bin/sh.
  std::string folder;
  std::string name;
  std::string input;
  std::string output;  // In an offer, the file that the command writes, if it says.
  std::vector<std::string> variables;

  bool operator==(const Message&) const = default;
};

std::string Encode(const Message& message);
// Nothing if it is malformed or of another version, as when the program was replaced mid-build.
std::optional<Message> Decode(std::string_view bytes);

}  // namespace headroom
