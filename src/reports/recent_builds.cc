#include "reports/recent_builds.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <unordered_map>

#include "base/path.h"
#include "base/text.h"
#include "platform/cache_folder.h"
#include "platform/program.h"

namespace headroom {
namespace {

constexpr std::string_view kRunHeader = "# ninja run v1";
constexpr std::string_view kRunsFolder = "builds-v1";
// No run that is older than this file holds a command, as those of 0.2 did.
constexpr std::string_view kScrubbedMark = ".scrubbed";
// Such as an installer's time between one package's configuring and its compiling.
constexpr Seconds kLongestGap = 60s;

Seconds StartOf(const KeptRun& run) { return std::chrono::milliseconds(run.origin.began_ms); }

Seconds LengthOf(const Timeline& timeline) {
  Seconds length{};
  for (const Timeline::Attempt& attempt : timeline.attempts) length = std::max(length, attempt.end);
  return length;
}

// A shell gives each command a process group. A ninja gives each job one too, but then they
// overlap.
bool AreOneBuild(const RunOrigin& earlier, const RunOrigin& later, Seconds gap) {
  if (!earlier.build.empty() && !later.build.empty()) return earlier.build == later.build;
  if (earlier.session != later.session) return false;
  if (gap < 0s) return true;
  return earlier.build == later.build && earlier.process_group == later.process_group &&
         gap < kLongestGap;
}

// At each moment, the sum of what each run last reported.
void AddSamples(const std::vector<KeptRun*>& runs, Timeline& whole) {
  std::vector<std::pair<size_t, Timeline::Sample>> reports;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Seconds offset = StartOf(*runs[i]) - StartOf(*runs.front());
    Timeline::Sample last;
    for (const Timeline::Sample& sample : runs[i]->timeline.samples()) {
      reports.emplace_back(i, last = sample).second.time += offset;
    }
    if (runs[i]->timeline.samples().empty()) continue;
    const Seconds end = offset + std::max(last.time, LengthOf(runs[i]->timeline));
    reports.emplace_back(i, Timeline::Sample{end, Bytes(), last.budget, last.limit});
  }
  std::stable_sort(reports.begin(), reports.end(),
                   [](const auto& a, const auto& b) { return a.second.time < b.second.time; });
  std::vector<Timeline::Sample> latest(runs.size());
  Timeline::Sample sum;
  for (const auto& [run, sample] : reports) {
    const Timeline::Sample before = std::exchange(latest[run], sample);
    sum.used += sample.used - before.used;
    sum.waiting += sample.waiting - before.waiting;
    sum.paused += sample.paused - before.paused;
    sum.parked += sample.parked - before.parked;
    // The others' figures are a little older, so the sum can pass what was ever true.
    const Bytes most = sample.limit > Bytes() ? sample.limit : Bytes::Unlimited();
    whole.Add({sample.time, std::min(sum.used, most),
               std::min(sample.budget + sum.used - sample.used, sample.limit), sample.limit,
               sum.waiting, sum.paused, sum.parked});
  }
}

// A later run in the same folder may have built the job after all, as in `make -j8 || make`.
std::vector<Shortfall> LastingShortfalls(const std::vector<KeptRun*>& runs) {
  std::vector<Shortfall> lasting;
  for (const KeptRun* run : runs) {
    for (const Shortfall& job : run->timeline.heading.shortfalls) {
      const auto is_success = [&](const Timeline::Attempt& attempt) {
        return attempt.ending == Timeline::Ending::kDone && attempt.output == job.output;
      };
      const auto built_it = [&](const KeptRun* other) {
        return StartOf(*other) >= StartOf(*run) + LengthOf(run->timeline) &&
               other->origin.folder == run->origin.folder &&
               std::ranges::any_of(other->timeline.attempts, is_success);
      };
      if (std::ranges::none_of(runs, built_it)) lasting.push_back(job);
    }
  }
  return lasting;
}

Timeline Joined(const std::vector<KeptRun*>& runs) {
  if (runs.size() == 1) return std::move(runs.front()->timeline);
  Timeline whole;
  AddSamples(runs, whole);
  whole.heading.shortfalls = LastingShortfalls(runs);
  std::unordered_map<std::string, const std::string*> folder_of;
  for (KeptRun* run : runs) {
    const Timeline::Heading& part = run->timeline.heading;
    Timeline::Heading& all = whole.heading;
    if (part.limit > Bytes() && (all.limit <= Bytes() || part.limit < all.limit)) {
      all.limit = part.limit;
      all.limit_source = part.limit_source;
      all.limit_is_machine = part.limit_is_machine;
    }
    all.peak = std::max(all.peak, part.peak);
    all.drivers = std::max(all.drivers, part.drivers);
    all.cores = std::max(all.cores, part.cores);
    all.mattered |= part.mattered;
    all.parked += part.parked;
    all.moved += part.moved;
    all.forgotten += part.forgotten;

    const Seconds offset = StartOf(*run) - StartOf(*runs.front());
    const std::string& folder = run->origin.folder;
    const auto first = static_cast<uint32_t>(whole.attempts.size());
    for (Timeline::Attempt& attempt : run->timeline.attempts) {
      const std::string& owner = *folder_of.emplace(attempt.output, &folder).first->second;
      if (owner != folder && !attempt.output.starts_with('/')) {
        attempt.output = JoinPath(folder, attempt.output);
      }
      attempt.start += offset;
      attempt.end += offset;
      for (std::vector<Span>* spans : {&attempt.pauses, &attempt.parkings}) {
        for (Span& span : *spans) span = {span.start + offset, span.end + offset};
      }
      for (uint32_t& position : attempt.details.after) position += first;
      whole.attempts.push_back(std::move(attempt));
    }
  }
  return whole;
}

std::string NameOfOwnRun(const RunOrigin& origin) { return Concat(origin.began_ms, '-', OwnPid()); }

int64_t TimeInName(std::string_view name) {
  return ParseInteger<int64_t>(TakeUntil(name, '-')).value_or(-1);
}

std::vector<std::string> RunNames(const Directory& folder) {
  std::vector<std::string> names = folder.List();
  std::erase(names, kScrubbedMark);
  return names;
}

Result<KeptRun> ReadRun(const Directory& folder, const std::string& name) {
  ASSIGN_OR_RETURN(const auto text, ReadStored(folder.fd(), name, RecentRuns::kMostBytes));
  return KeptRun::Parse(text ? text->text() : "");
}

std::string FormatRun(const RunOrigin& origin, std::string_view timeline) {
  const auto first_line = [](std::string_view text) { return TakeUntil(text, '\n'); };
  return Concat(kRunHeader, '\n', origin.began_ms, ' ', origin.session, ' ', origin.process_group,
                ' ', origin.stream, ' ', first_line(origin.build), '\n', first_line(origin.folder),
                '\n', timeline);
}

// Not by renaming, which makes ext4 write it out at once. A reader copes with half a file.
void WriteRun(const CacheFolder& folder, std::string_view name, std::string_view text) {
  const Result<Fd> file = folder.OpenFile(name, OpenFor::kReplacing);
  if (file.ok()) static_cast<void>(WriteAll(file->get(), text));
}

// Rewrites the runs that hold commands, of those that have changed since this was last done.
void ScrubRuns(const CacheFolder& folder, std::string_view spared) {
  const Directory& directory = folder.directory();
  const Timestamp since = directory.StatName(kScrubbedMark).value_or(FileInfo()).mtime;
  bool looked = false;
  for (const std::string& name : RunNames(directory)) {
    if (name == spared || directory.StatName(name).value_or(FileInfo()).mtime < since) continue;
    if (!std::exchange(looked, true)) WriteRun(folder, kScrubbedMark, "");
    const auto text = ReadStored(directory.fd(), name, RecentRuns::kMostBytes);
    if (!text.ok() || !*text || !Contains((*text)->text(), "\ncommand ")) continue;
    const Result<KeptRun> run = KeptRun::Parse((*text)->text());
    WriteRun(folder, name, run.ok() ? FormatRun(run->origin, run->timeline.Format()) : "");
  }
}

void DropOldest(const Directory& folder, std::string_view spared) {
  std::vector<std::string> names = RunNames(folder);
  std::sort(names.begin(), names.end(), std::greater<>());
  Bytes total;
  for (size_t i = 0; i < names.size(); ++i) {
    total += Bytes(static_cast<int64_t>(folder.StatName(names[i]).value_or(FileInfo()).size));
    if ((i >= RecentRuns::kMostRuns || total > RecentRuns::kMostBytes) && names[i] != spared) {
      static_cast<void>(folder.Remove(names[i]));
    }
  }
}

}  // namespace

RunOrigin RunOrigin::OfThisProcess(std::string folder) {
  const char* const build = std::getenv(kBuildVariable);
  return {.began_ms = std::chrono::system_clock::now().time_since_epoch() / 1ms,
          .session = OwnSession(),
          .process_group = OwnProcessGroup(),
          .stream = StdoutIdentity(),
          .build = build != nullptr ? build : "",
          .folder = std::move(folder)};
}

Result<KeptRun> KeptRun::Parse(std::string_view text) {
  const Error unreadable{"not a run that this version can read"};
  if (TakeUntil(text, '\n') != kRunHeader) return unreadable;
  KeptRun run;
  RunOrigin& origin = run.origin;
  std::string_view line = TakeUntil(text, '\n');
  for (int64_t* field :
       {&origin.began_ms, &origin.session, &origin.process_group, &origin.stream}) {
    const std::optional<int64_t> number = ParseInteger<int64_t>(TakeUntil(line, ' '));
    if (!number) return unreadable;
    *field = *number;
  }
  origin.build = line;
  origin.folder = TakeUntil(text, '\n');
  ASSIGN_OR_RETURN(run.timeline, Timeline::Parse(text));
  return run;
}

std::string_view RecentBuild::program() const {
  std::string_view build = runs.front().build;
  TakeUntil(build, ':');
  return build.empty() ? "ninja" : build;
}

std::vector<RecentBuild> BuildsOf(std::vector<KeptRun> runs) {
  std::stable_sort(runs.begin(), runs.end(),
                   [](const KeptRun& a, const KeptRun& b) { return StartOf(a) < StartOf(b); });
  std::vector<Seconds> ends;
  for (const KeptRun& run : runs) ends.push_back(StartOf(run) + LengthOf(run.timeline));
  std::vector<size_t> first_of(runs.size());
  std::iota(first_of.begin(), first_of.end(), 0);
  std::vector<std::vector<KeptRun*>> members(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    for (size_t j = 0; j < i && first_of[i] == i; ++j) {
      if (AreOneBuild(runs[j].origin, runs[i].origin, StartOf(runs[i]) - ends[j])) {
        first_of[i] = first_of[j];
      }
    }
    members[first_of[i]].push_back(&runs[i]);
  }

  std::vector<RecentBuild> builds;
  for (auto group = members.rbegin(); group != members.rend(); ++group) {
    if (group->empty()) continue;
    const auto longest = std::max_element(group->begin(), group->end(),
                                          [](KeptRun* a, KeptRun* b) {
                                            return LengthOf(a->timeline) < LengthOf(b->timeline);
                                          }) -
                         group->begin();
    RecentBuild& build = builds.emplace_back(
        RecentBuild{.timeline = Joined(*group), .longest_run = static_cast<size_t>(longest)});
    for (const KeptRun* run : *group) build.runs.push_back(run->origin);
  }
  return builds;
}

RecentRuns RecentRuns::ForThisUser() { return RecentRuns(CachePath(kRunsFolder)); }

void RecentRuns::Keep(const RunOrigin& origin, std::string_view timeline) const {
  const Result<CacheFolder> folder = CacheFolder::Make(folder_);
  if (!folder.ok()) return;
  const std::string name = NameOfOwnRun(origin);
  WriteRun(*folder, name, FormatRun(origin, timeline));
  DropOldest(folder->directory(), name);
  ScrubRuns(*folder, name);
}

void RecentRuns::Drop(const RunOrigin& origin) const {
  const Result<CacheFolder> folder = CacheFolder::Make(folder_);
  if (folder.ok()) static_cast<void>(folder->directory().Remove(NameOfOwnRun(origin)));
}

void RecentRuns::Scrub() const {
  if (folder_.empty() || !Directory::Open(folder_).ok()) return;
  if (const Result<CacheFolder> folder = CacheFolder::Make(folder_); folder.ok()) {
    ScrubRuns(*folder, /*spared=*/"");
  }
}

std::vector<KeptRun> RecentRuns::Since(int64_t began_ms) const {
  std::vector<KeptRun> runs;
  const Result<Directory> folder = Directory::Open(folder_);
  if (folder_.empty() || !folder.ok()) return runs;
  for (const std::string& name : RunNames(*folder)) {
    if (TimeInName(name) < began_ms) continue;
    if (Result<KeptRun> run = ReadRun(*folder, name); run.ok()) runs.push_back(*std::move(run));
  }
  return runs;
}

}  // namespace headroom
