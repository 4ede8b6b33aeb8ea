#include "ninja/tools/simulate.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/wording.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/load.h"
#include "ninja/tools/memory_survey.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/record.h"
#include "simulator/replay.h"
#include "simulator/yardsticks.h"

namespace headroom {
namespace {

constexpr std::string_view kSimulateUsage = R"(usage: ninja -t simulate [options] [targets]

Says how long this build would take from clean on another machine, and how much memory it should have.

options:
  --cores N         the machine's cores [default: this one's]
  --memory SIZE     its memory, such as 32G [default: the limit here]
  --disk RATE       what its disk moves in a second, such as 150M, or 0 for none [default: 500M]
  --recording FILE  a file from 'ninja -t record', instead of the build in this folder
  --json            print the figures of a first build as JSON
  --learned         with --json, those of the build after it
)";

enum SimulateOption : char { kCores = 1, kMemory, kDisk, kRecording, kAsJson, kLearned };

constexpr int kMostCores = 4096;
constexpr Seconds kLongestSimulated = 100h;  // The governor's every sample is simulated.

Result<sim::Computer> ComputerAsked(const SimulateFlags& flags, const MemorySettings& settings) {
  const MemorySupply here = SurveySupply(settings);
  const std::string text = flags.cores.value_or(Concat(here.processors));
  const std::optional<int> cores = ParseInteger<int>(text);
  if (!cores || *cores < 1 || *cores > kMostCores) {
    return Error{Concat("--cores: '", text, "' is not a whole number from 1 to ", kMostCores)};
  }
  sim::Computer computer = sim::ComputerWith(*cores, here.limit);
  if (flags.memory) {
    const Result<Bytes> memory = ParseBytes(*flags.memory);
    if (!memory.ok()) return Error{Concat("--memory: ", memory.error().message)};
    computer.memory = *memory;
  } else if (here.limit == Bytes()) {
    return Error{"no memory limit can be found here; give --memory"};
  }
  if (flags.disk) {
    std::string rate(Trim(*flags.disk));
    if (rate.ends_with("/s")) rate.resize(rate.size() - 2);
    const Result<Bytes> disk = rate == "0" ? Bytes() : ParseBytes(rate);
    if (!disk.ok()) return Error{Concat("--disk: ", disk.error().message)};
    computer.disk = *disk;
  }
  return computer;
}

Result<sim::Recording> ReadRecording(const std::string& path) {
  ASSIGN_OR_RETURN(const Directory directory, Directory::Open("."));
  ASSIGN_OR_RETURN(const std::optional<FileInfo> info, directory.Stat(path));
  if (info && !info->IsRegular()) return Error{"not a regular file"};
  RETURN_IF_ERROR(sim::CheckRecordingSize(info ? info->size : 0));
  ASSIGN_OR_RETURN(const FileContents contents, directory.ReadExisting(path));
  return sim::ParseRecording(contents.text());
}

// `drivers` is set if the recording is of this folder.
Result<sim::Recording> RecordingAsked(const ToolArguments& arguments, const ToolRequest& request,
                                      Bytes& drivers) {
  if (!arguments.Has(kRecording)) {
    ASSIGN_OR_RETURN(const LoadedBuild build, LoadForTool(request, Needs::kManifestAndLogs));
    drivers = DriversOf(*build.workspace);
    return RecordBuild(*build.workspace, arguments.operands, *request.memory);
  }
  if (!arguments.operands.empty()) return Error{"a recording is simulated whole; name no targets"};
  return LoadRecording(arguments.ValueOr(kRecording, ""));
}

Result<sim::Tally> ReplayWhole(const sim::Recording& recording, const sim::Computer& computer,
                               sim::Log& log) {
  sim::Tally tally = sim::Replay(recording, computer, log);
  if (tally.finished) return tally;
  const auto& largest = *std::ranges::max_element(recording.jobs, {}, &sim::RecordedJob::peak);
  return Error{Concat("this build would not finish in ", FormatBytes(computer.memory),
                      "; its heaviest job, ", JsonString(largest.output), ", takes ",
                      FormatBytes(largest.peak()))};
}

std::vector<SizedJob> SizedJobsOf(const sim::Recording& recording) {
  std::vector<SizedJob> jobs;
  for (const sim::RecordedJob& job : recording.jobs) {
    jobs.push_back({job.output, {.peak = job.peak(), .duration = job.duration()}, job.after});
  }
  return jobs;
}

double ShareRedone(const sim::Recording& recording, const sim::Tally& tally) {
  return tally.redone / std::max<Seconds>(sim::TotalWork(recording), 1us);
}

std::string SimulationAsJson(const sim::Recording& recording, const sim::Computer& computer,
                             const sim::Tally& tally, const std::optional<sim::FixedBuild>& fixed) {
  return JsonObject()
             .Integer("version", 1)
             .Number("seconds", tally.time / 1s)
             .Json("cpu_redone", Fixed(ShareRedone(recording, tally), 4))
             .Integer("kernel_kills", tally.kernel_kills)
             .Integer("moved_bytes", tally.moved.count())
             .Json("best_fixed_j", fixed ? Concat(fixed->jobs) : "null")
             .Json("best_fixed_seconds", fixed ? Fixed(fixed->time / 1s, 3) : "null")
             .Number("lower_bound_seconds",
                     sim::LowerBound(recording, computer.cores, computer.memory) / 1s)
             .Close() +
         '\n';
}

std::string TimeRow(std::string label, Seconds time, std::string_view note = "") {
  constexpr size_t kLabelWidth = 30;
  label.resize(kLabelWidth, ' ');
  return Concat("  ", label, FormatDuration(time), note, '\n');
}

}  // namespace

Result<sim::Recording> LoadRecording(const std::string& path) {
  Result<sim::Recording> recording = ReadRecording(path);
  if (!recording.ok()) return Error{Concat(path, ": ", recording.error().message)};
  if (recording->jobs.empty()) return Error{Concat(path, ": the recording has no jobs")};
  return recording;
}

Result<std::string> SimulateBuild(const sim::Recording& recording, Bytes drivers,
                                  const SimulateFlags& flags, const MemorySettings& settings) {
  ASSIGN_OR_RETURN(const sim::Computer computer, ComputerAsked(flags, settings));
  const Seconds bound = sim::LowerBound(recording, computer.cores, computer.memory);
  if (bound > kLongestSimulated) {
    return Error{Concat("this build would take at least ", FormatDuration(bound), "; at most ",
                        FormatDuration(kLongestSimulated), " can be simulated")};
  }

  sim::Log log;
  ASSIGN_OR_RETURN(const sim::Tally first, ReplayWhole(recording, computer, log));
  const auto fixed =
      sim::AtBestFixedJobs(recording, computer.cores, computer.max_jobs, computer.memory);
  if (flags.json && !flags.learned) return SimulationAsJson(recording, computer, first, fixed);
  ASSIGN_OR_RETURN(const sim::Tally learned, ReplayWhole(recording, computer, log));
  if (flags.json) return SimulationAsJson(recording, computer, learned, fixed);

  const double redone = 100 * ShareRedone(recording, first);
  const std::string times = Concat(
      Counted(recording.jobs.size(), "job"), " on ", Counted(computer.cores, "core"), " with ",
      FormatBytes(computer.memory), ":\n",
      TimeRow(
          "The first build", first.time,
          Concat(first.moved > Bytes() ? Concat(", moving ", FormatBytes(first.moved), " to disk")
                                       : "",
                 redone >= 0.5 ? Concat(", redoing ", Fixed(redone, 0), "% of the work") : "")),
      TimeRow("Once sizes are known", learned.time),
      fixed ? TimeRow("Stock Ninja at its best -j", fixed->time, Concat(", at -j", fixed->jobs))
            : "  Stock Ninja runs out of memory at any -j\n",
      TimeRow("No schedule can beat", bound));

  const MemoryNeeds needs = NeedsOf(SizedJobsOf(recording), computer.cores, drivers);
  sim::Computer ample = computer;
  ample.memory = std::max(needs.ample - drivers, 1_MiB);
  ASSIGN_OR_RETURN(const sim::Tally roomy, ReplayWhole(recording, ample, log));
  return Concat(times, '\n', NeedsLine(needs), "The build then takes ", FormatDuration(roomy.time),
                ".\n");
}

Result<int> RunSimulate(const ToolRequest& request) {
  const auto arguments = ParseToolArguments("simulate", request.arguments,
                                            {{kCores, "cores", true},
                                             {kMemory, "memory", true},
                                             {kDisk, "disk", true},
                                             {kRecording, "recording", true},
                                             {kAsJson, "json"},
                                             {kLearned, "learned"}},
                                            kSimulateUsage);
  if (!arguments) return 1;
  SimulateFlags flags{.json = arguments->Has(kAsJson), .learned = arguments->Has(kLearned)};
  if (arguments->Has(kCores)) flags.cores = arguments->ValueOr(kCores, "");
  if (arguments->Has(kMemory)) flags.memory = arguments->ValueOr(kMemory, "");
  if (arguments->Has(kDisk)) flags.disk = arguments->ValueOr(kDisk, "");
  RETURN_IF_ERROR(ComputerAsked(flags, *request.memory));  // Before a large manifest is read.
  Bytes drivers;
  ASSIGN_OR_RETURN(const sim::Recording recording, RecordingAsked(*arguments, request, drivers));
  ASSIGN_OR_RETURN(const std::string text,
                   SimulateBuild(recording, drivers, flags, *request.memory));
  Print(text);
  return 0;
}

}  // namespace headroom
