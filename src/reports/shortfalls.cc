#include "reports/shortfalls.h"

#include "base/bytes.h"
#include "base/text.h"

namespace headroom {
namespace {

bool WasCrowded(const Shortfall& job) {
  return job.limit.bytes > 0 && job.others_bytes >= job.limit.bytes / 10;
}

std::string_view CauseWord(const Shortfall& job) {
  if (!job.filled_it) return WasCrowded(job) ? "held_by_others" : "out_of_memory";
  return job.ran_alone ? "too_large" : "not_rerun";
}

std::string JoinClauses(const std::vector<std::string>& clauses) {
  std::string text;
  for (const std::string& clause : clauses) text += Concat(text.empty() ? "" : "; ", clause);
  return text;
}

}  // namespace

std::string LimitClause(const MemoryLimit& limit) {
  if (limit.is_machine) return Concat("this machine has ", FormatBytes(Bytes(limit.bytes)));
  return Concat("the limit is ", FormatBytes(Bytes(limit.bytes)), " (", limit.source, ")");
}

std::vector<std::string> CauseOf(const Shortfall& job) {
  std::string text = job.output;
  text +=
      job.ran_alone && job.filled_it ? " does not fit in memory, even alone" : " ran out of memory";
  text += Concat(": it ", job.what_happened);
  if (job.reached_bytes > 0) text += " after reaching " + FormatBytes(Bytes(job.reached_bytes));
  if (job.spill_trouble.empty()) return {text};
  return {text, job.spill_trouble};
}

std::vector<std::string> AdviceFor(const Shortfall& job) {
  const MemoryLimit& limit = job.limit;
  const bool crowded = WasCrowded(job);
  const bool in_tmpfs = crowded && job.tmpfs_bytes >= job.others_bytes / 2;
  std::string room = limit.bytes > 0 ? LimitClause(limit) : "the limit could not be found";
  if (in_tmpfs) {
    room += ", of which files in a tmpfs held " + FormatBytes(Bytes(job.tmpfs_bytes));
  } else if (crowded) {
    room += ", of which other processes held " + FormatBytes(Bytes(job.others_bytes));
  }

  std::string cure = "to build it, ";
  if (!job.ran_alone) cure += "lower -j (this job may not be rerun), ";
  if (crowded) cure += in_tmpfs ? "move those files to a disk, " : "stop other programs, ";
  cure += limit.is_machine ? "add memory or swap (under WSL, in .wslconfig)" : "raise the limit";
  return {room, cure + ", or make the job smaller (fewer GPU targets, no -g, lower -O, no LTO)"};
}

JsonObject JsonOf(const Shortfall& job) {
  JsonObject json;
  json.Text("output", job.output)
      .Text("cause", CauseWord(job))
      .Text("message", JoinClauses(CauseOf(job)))
      .Text("advice", JoinClauses(AdviceFor(job)))
      .Integer("reached_bytes", job.reached_bytes)
      .Integer("others_bytes", job.others_bytes)
      .Integer("limit_bytes", job.limit.bytes)
      .Text("limit_source", job.limit.source);
  return json;
}

}  // namespace headroom
