// What the command line of a running process says about it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/directory.h"
#include "platform/proc_fs.h"
#include "sizes/job_record.h"
#include "toolchain/command.h"
#include "toolchain/operands.h"

namespace headroom {

struct NamedPart {
  std::string name;  // The file that it makes, or else the one that it reads, or else its program.
  std::string input;
  std::string folder;
  std::string command;
  CommandTraits traits;
  bool is_anonymous = false;  // It could not be recognised again, so no size is kept for it.

  JobIdentity identity() const { return {folder, name, input, command}; }
};

// Nothing if the process had gone. `any` serves to look at absolute paths.
std::optional<NamedPart> NamePart(const Errand& errand, const Directory& any);

// The arguments after the zeroth, and then the words of any response files.
std::vector<std::string> AllWordsOf(const Errand& errand, const Directory& any);
// The result points into `words`.
Operands OperandsIn(const std::vector<std::string>& words, const Errand& errand,
                    const Directory& any);

}  // namespace headroom
