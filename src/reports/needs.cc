#include "reports/needs.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "base/text.h"
#include "base/wording.h"
#include "governor/room.h"

namespace headroom {
namespace {

constexpr size_t kRowsOfHeaviest = 10;
constexpr size_t kWidestOutput = 72;

// What the governor allows a job of that record.
Bytes Allowed(const JobRecord& record) {
  return record.peak * ((1 + record.spread) * Tuning().learned_allowance);
}

// Replays the jobs with every core busy and the heaviest ready ones first, which is the worst
// order, and returns the most that the running ones are ever allowed together.
Bytes MostAtOnce(std::span<const SizedJob> jobs, int cores) {
  std::vector<std::vector<size_t>> followers(jobs.size());
  std::vector<size_t> awaited(jobs.size());
  std::priority_queue<std::pair<Bytes, size_t>> ready;
  for (size_t job = 0; job < jobs.size(); ++job) {
    for (const uint32_t earlier : jobs[job].after) followers[earlier].push_back(job);
    awaited[job] = jobs[job].after.size();
    if (awaited[job] == 0) ready.emplace(Allowed(jobs[job].record), job);
  }

  using End = std::pair<Seconds, size_t>;
  std::priority_queue<End, std::vector<End>, std::greater<>> running;
  Seconds now{};
  Bytes used;
  Bytes most;
  while (!ready.empty() || !running.empty()) {
    if (!ready.empty() && std::cmp_less(running.size(), std::max(cores, 1))) {
      const auto [peak, job] = ready.top();
      ready.pop();
      running.emplace(now + jobs[job].record.duration, job);
      most = std::max(most, used += peak);
      continue;
    }
    const auto [end, done] = running.top();
    running.pop();
    now = end;
    used -= Allowed(jobs[done].record);
    for (const size_t job : followers[done]) {
      if (--awaited[job] == 0) ready.emplace(Allowed(jobs[job].record), job);
    }
  }
  return most;
}

}  // namespace

MemoryNeeds NeedsOf(std::span<const SizedJob> jobs, int processors, Bytes drivers) {
  MemoryNeeds needs{.processors = processors};
  for (const SizedJob& job : jobs) needs.unknown_jobs += job.record.lower_bound ? 1 : 0;
  Bytes held = MostAtOnce(jobs, processors);
  for (const SizedJob* job : Heaviest(jobs, 1)) held = std::max(held, Allowed(job->record));
  if (held == Bytes()) return needs;
  // The figure must hold wherever it is used, so the reserve is that of Kubernetes.
  needs.ample = RoundedUp(LimitFor(Tuning(), held + drivers, /*group_kill=*/true));
  return needs;
}

std::vector<const SizedJob*> Heaviest(std::span<const SizedJob> jobs, size_t count) {
  std::vector<const SizedJob*> known;
  for (const SizedJob& job : jobs) {
    if (job.record.peak > Bytes()) known.push_back(&job);
  }
  const auto cut = known.begin() + static_cast<ptrdiff_t>(std::min(count, known.size()));
  std::partial_sort(known.begin(), cut, known.end(), [](const SizedJob* a, const SizedJob* b) {
    return std::pair(b->record.peak, a->output) < std::pair(a->record.peak, b->output);
  });
  known.erase(cut, known.end());
  return known;
}

std::string RemarksOn(const SizedJob& job) {
  const int threads = job.record.threads;
  return Concat(threads > 0 ? Concat(" (", Counted(threads, "thread"), ')') : "",
                job.note.empty() ? "" : Concat(" (", job.note, ')'));
}

std::string HeaviestTable(std::span<const SizedJob> jobs) {
  const auto known =
      std::ranges::count_if(jobs, [](const SizedJob& job) { return job.record.peak > Bytes(); });
  const std::vector<const SizedJob*> shown = Heaviest(jobs, kRowsOfHeaviest);
  std::string text = Concat("Heaviest jobs (", shown.size(), " of ", known, ")\n",
                            TableRow({"peak", "time"}, "output"));
  for (const SizedJob* job : shown) {
    const JobRecord& record = job->record;
    const std::string name = EndOfPath(job->output, kWidestOutput) + RemarksOn(*job);
    text += TableRow({Concat(record.lower_bound ? ">" : "", FormatBytes(record.peak)),
                      record.duration > 0s ? FormatDuration(record.duration) : "-"},
                     name);
  }
  return text;
}

std::string NeedsLine(const MemoryNeeds& needs) {
  if (needs.unknown_jobs > 0) {
    return Concat("How much is enough is not known, since ", Counted(needs.unknown_jobs, "job"),
                  " did not finish or came from a cache, and may need far more.\n");
  }
  return Concat("With ", FormatBytes(needs.ample), " or more, memory is not the bottleneck on ",
                Counted(needs.processors, "processor"), ".\n");
}

void AddNeeds(const MemoryNeeds& needs, JsonObject& json) {
  json.Integer("processors", needs.processors)
      .Integer("ample_bytes", needs.ample.count())
      .Boolean("ample_is_lower_bound", needs.unknown_jobs > 0);
}

JsonObject JsonOf(const SizedJob& job) {
  JsonObject json;
  json.Text("output", job.output)
      .Integer("peak_bytes", job.record.peak.count())
      .Boolean("lower_bound", job.record.lower_bound)
      .Number("seconds", job.record.duration.count());
  return json;
}

}  // namespace headroom
