#include "reports/account.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/wording.h"
#include "toolchain/outline.h"

namespace headroom {
namespace {

Seconds LengthOfUnion(std::vector<Span> spans) {
  std::sort(spans.begin(), spans.end(), [](Span a, Span b) { return a.start < b.start; });
  Seconds length{};
  Seconds covered_until{};
  for (const auto& [start, end] : spans) {
    length += std::max<Seconds>(end - std::max(start, covered_until), 0s);
    covered_until = std::max(covered_until, end);
  }
  return length;
}

void CountShortage(const Timeline& timeline, Account& account) {
  std::vector<Span> short_spans;
  std::vector<Seconds> starts;
  std::vector<Seconds> ends;
  for (const Timeline::Attempt& attempt : timeline.attempts) {
    if (attempt.is_setback() && !attempt.blameless) {
      short_spans.push_back({attempt.start, attempt.end});
    }
    starts.push_back(attempt.start);
    ends.push_back(attempt.end);
  }
  std::sort(starts.begin(), starts.end());
  std::sort(ends.begin(), ends.end());
  const auto passed = [](const std::vector<Seconds>& moments, Seconds time) {
    return static_cast<int>(std::upper_bound(moments.begin(), moments.end(), time) -
                            moments.begin());
  };

  const std::vector<Timeline::Sample>& samples = timeline.samples();
  for (size_t i = 0; i < samples.size(); ++i) {
    const Timeline::Sample& sample = samples[i];
    const Seconds until =
        i + 1 < samples.size() ? std::min(samples[i + 1].time, account.duration) : account.duration;
    const int held = sample.waiting + sample.paused;
    if (held == 0 || until <= sample.time) continue;
    const int working = passed(starts, sample.time) - passed(ends, sample.time) - sample.paused;
    const int idle = std::clamp(timeline.heading.cores - std::max(working, 0), 0, held);
    if (idle > 0) short_spans.push_back({sample.time, until});
    account.idle_cores += (until - sample.time) * idle;
  }
  account.short_of_memory = LengthOfUnion(std::move(short_spans));
}

std::string CausesOfReruns(const MemorySummary& summary) {
  if (summary.reruns == 0) return "stopped to make room";
  if (summary.evictions == 0) return "after dying";
  return Concat(summary.evictions, " stopped to make room, ", summary.reruns, " died");
}

Fact ShortageFact(const Account& account) {
  Fact fact{"Short of memory", "0%", "no core idled for it"};
  if (account.short_of_memory <= 0s) return fact;
  const int64_t percent = std::llround(100 * account.short_of_memory / account.duration);
  fact.value = percent > 0 ? Concat(percent, '%') : "<1%";
  fact.note = Concat("for ", FormatDuration(account.short_of_memory));
  if (account.idle_cores > 0s) {
    fact.note += Concat("; cores idled for ", FormatDuration(account.idle_cores), " in all");
  }
  return fact;
}

}  // namespace

Account AccountOf(const Timeline& timeline) {
  const Timeline::Heading& heading = timeline.heading;
  Account account{.jobs = heading.forgotten};
  MemorySummary& summary = account.summary;
  Bytes peak = heading.peak;
  Bytes limit = heading.limit;
  for (const Timeline::Sample& sample : timeline.samples()) {
    peak = std::max(peak, sample.used);
    if (heading.limit <= Bytes()) limit = sample.limit;
  }
  for (const Timeline::Attempt& attempt : timeline.attempts) {
    account.duration = std::max(account.duration, attempt.end);
    // A job's size includes what it had on disk, so it may be more than there is.
    peak = std::max(peak, limit > Bytes() ? std::min(attempt.peak, limit) : attempt.peak);
    if (attempt.is_setback()) {
      ++(attempt.ending == Timeline::Ending::kEvicted ? summary.evictions : summary.reruns);
      summary.lost_seconds += attempt.lost.value_or(attempt.end - attempt.start).count();
      continue;
    }
    ++account.jobs;
    if (std::pair(AsStored(attempt.peak).count(), summary.heaviest_output) >
        std::pair(summary.heaviest_bytes, attempt.output)) {
      summary.heaviest_output = attempt.output;
      summary.heaviest_bytes = AsStored(attempt.peak).count();
    }
    account.failed += attempt.ending == Timeline::Ending::kFailed && !attempt.is_probe() ? 1 : 0;
    account.unfinished += attempt.ending == Timeline::Ending::kUnfinished ? 1 : 0;
  }
  summary.lost_seconds = AsStored(Seconds(summary.lost_seconds)).count();
  summary.mattered = heading.mattered;
  summary.parked = heading.parked;
  summary.moved_bytes = heading.moved.count();
  summary.peak_bytes = AsStored(peak).count();
  summary.limit = {limit.count(), heading.limit_source, heading.limit_is_machine};
  CountShortage(timeline, account);
  return account;
}

MemorySummary WithTotals(MemorySummary summary, const Account& account) {
  const MemorySummary& totals = account.summary;
  summary.peak_bytes = totals.peak_bytes;
  summary.evictions = totals.evictions;
  summary.reruns = totals.reruns;
  summary.parked = totals.parked;
  summary.moved_bytes = totals.moved_bytes;
  summary.lost_seconds = totals.lost_seconds;
  summary.heaviest_output = totals.heaviest_output;
  summary.heaviest_bytes = totals.heaviest_bytes;
  return summary;
}

std::vector<SizedJob> JobsOf(const Timeline& timeline) {
  std::vector<SizedJob> jobs;
  for (const Timeline::Attempt& attempt : timeline.attempts) {
    SizedJob& job = jobs.emplace_back();
    if (attempt.is_setback()) continue;
    const Timeline::Details& details = attempt.details;
    const bool is_done = attempt.ending == Timeline::Ending::kDone ||
                         (attempt.ending == Timeline::Ending::kFailed && attempt.is_probe());
    job = {attempt.output, details.record, details.after};
    JobRecord& record = job.record;
    if (!is_done) job.note = Timeline::NameOf(attempt.ending);
    if (is_done && ReadOutline(details.outline).cached &&
        (record.peak == Bytes() || attempt.peak < record.peak / 2)) {
      job.note = kFromCache;
    }
    record.lower_bound &= !attempt.is_probe();
    record.lower_bound |= !job.note.empty() && (!is_done || record.peak == Bytes());
    // A stored record is rounded up, and one job must not be shown with two sizes.
    if (record.peak <= attempt.peak + 1_MiB) record.peak = attempt.peak;
    if (!is_done || job.note.empty()) record.duration = attempt.end - attempt.start;
  }
  return jobs;
}

MemoryNeeds NeedsOf(const Timeline& timeline) {
  return NeedsOf(JobsOf(timeline), timeline.heading.cores, timeline.heading.drivers);
}

std::vector<Fact> FactsOf(const Account& account) {
  const MemorySummary& summary = account.summary;
  const auto size = [](int64_t bytes, const char* otherwise) {
    return bytes > 0 ? FormatBytes(Bytes(bytes)) : otherwise;
  };
  std::string jobs = Counted(account.jobs, "job");
  for (size_t end = jobs.find(' '); end > 3; end -= 3) jobs.insert(end - 3, ",");  // "20,000 jobs"
  if (account.failed > 0) jobs += Concat(", ", account.failed, " failed");
  if (account.unfinished > 0) jobs += Concat(", ", account.unfinished, " unfinished");
  const int reruns = summary.evictions + summary.reruns;
  std::vector<Fact> facts = {
      {"Duration", FormatDuration(account.duration), jobs},
      {"Peak memory", size(summary.peak_bytes, "Not measured"),
       summary.heaviest_bytes > 0 ? "heaviest job " + size(summary.heaviest_bytes, "") : ""},
      {"Limit", size(summary.limit.bytes, "Unknown"),
       summary.limit.is_machine ? "this machine's memory" : summary.limit.source},
      ShortageFact(account),
      {"Reruns", Concat(reruns),
       reruns == 0 ? "no work redone"
                   : Concat(FormatDuration(Seconds(summary.lost_seconds)), " of work redone; ",
                            CausesOfReruns(summary))},
  };
  if (summary.moved_bytes > 0) {
    facts.push_back({"Moved to disk", size(summary.moved_bytes, ""),
                     Concat(Counted(summary.parked, "job"), " parked")});
  }
  return facts;
}

JsonObject JsonOf(const Account& account) {
  const MemorySummary& summary = account.summary;
  JsonObject json;
  json.Number("seconds", account.duration.count())
      .Integer("jobs", static_cast<int64_t>(account.jobs))
      .Integer("failed", static_cast<int64_t>(account.failed))
      .Integer("unfinished", static_cast<int64_t>(account.unfinished))
      .Boolean("memory_mattered", summary.mattered)
      .Integer("peak_bytes", summary.peak_bytes)
      .Integer("limit_bytes", summary.limit.bytes)
      .Text("limit_source", summary.limit.source)
      .Integer("evictions", summary.evictions)
      .Integer("deaths", summary.reruns)
      .Number("lost_seconds", summary.lost_seconds)
      .Integer("parked", summary.parked)
      .Integer("moved_bytes", summary.moved_bytes)
      .Number("short_seconds", account.short_of_memory.count())
      .Number("idle_core_seconds", account.idle_cores.count());
  return json;
}

std::string ParkingClause(const MemorySummary& summary) {
  return Concat(Counted(summary.parked, "job"), summary.parked == 1 ? " was" : " were",
                " parked, and ", FormatBytes(Bytes(summary.moved_bytes)), " went to disk");
}

std::string RerunsClause(const MemorySummary& summary) {
  return Concat(Counted(summary.evictions + summary.reruns, "rerun"), " (", CausesOfReruns(summary),
                ") cost ", FormatDuration(Seconds(summary.lost_seconds)), " of work");
}

}  // namespace headroom
