#include "cli/doctor.h"

#include <initializer_list>
#include <vector>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/wording.h"
#include "cli/search_path.h"
#include "ninja/tools/memory_survey.h"
#include "platform/directory.h"
#include "platform/mover.h"
#include "platform/program.h"
#include "platform/sensor.h"
#include "reports/recent_builds.h"
#include "sizes/shipped_profiles.h"

namespace headroom {
namespace {

struct PickedNinja {
  std::string path;  // Empty if there is none.
  std::string version;

  bool is_ours() const { return Contains(version, "headroom"); }
};

// A variable that keeps a build to fewer jobs than there are processors.
struct JobCap {
  std::string_view variable;
  int jobs;
};

struct Checkup {
  MemorySupply supply;
  MemoryReading reading;
  std::string parking_trouble;  // Empty if parking and spilling work.
  std::string spill_folder;
  Bytes spill_space;
  bool can_guard = false;
  PickedNinja of_cmake, of_pip;
  std::vector<JobCap> caps;
  ShippedProfiles profiles;
};

struct DoctorStatus {
  std::string_view word;
  std::string_view reason;

  bool is_governed() const { return word == "governed"; }
};

PickedNinja PickNinja(std::initializer_list<std::string_view> names) {
  const std::optional<std::string> path = FindOnPath(names);
  if (!path) return {};
  return {*path, FirstLineFrom(Concat(ShellQuoted(*path), " --version"))};
}

std::vector<JobCap> JobCaps(int processors) {
  std::vector<JobCap> caps;
  const auto consider = [&](std::string_view variable, std::string_view value) {
    const int jobs = ParseInteger<int>(Trim(value)).value_or(0);
    if (jobs > 0 && jobs < processors) caps.push_back({variable, jobs});
  };
  for (const char* name : {"MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS"}) {
    consider(name, OwnVariable(name));
  }
  std::string_view count;
  std::string_view before;
  for (const std::string_view word : Split(OwnVariable("MAKEFLAGS"), " \t=")) {
    if (before == "-j" || before == "--jobs") count = word;
    if (word.starts_with("-j")) count = word.substr(2);
    before = word;
  }
  consider("MAKEFLAGS", count);
  return caps;
}

void CheckDisk(const Directory& here, const MemorySettings& settings, Checkup& found) {
  if (!settings.spill) {
    found.parking_trouble = "off, by NINJA_MEMORY_SPILL";
    return;
  }
  ScratchDisk disk(ScratchFolders(AbsolutePathOf(here), settings.spill_folder));
  if (const Result<> works = CheckThatMemoryMoves(disk); !works.ok()) {
    found.parking_trouble = Concat("not possible: ", works.error().message);
    return;
  }
  found.spill_folder = *disk.Folder();
  if (const Result<Bytes> free = here.FreeSpace(found.spill_folder); free.ok()) {
    found.spill_space = *free;
  }
}

DoctorStatus StatusOf(const Checkup& found, const MemorySettings& settings) {
  if (!settings.enabled) return {"off", "NINJA_MEMORY is off"};
  if (found.supply.limit <= Bytes()) return {"no_limit", "no limit can be found; set NINJA_MEMORY"};
  if (found.can_guard && !OwnVariable(kBuildVariable).empty()) {
    return {"governed", "this runs under 'headroom run'"};
  }
  if (found.of_cmake.is_ours() && found.of_pip.is_ours()) {
    return {"governed", "CMake and pip pick this ninja"};
  }
  if (found.of_pip.path.empty()) {
    return {"no_ninja", "no ninja is on PATH; add this one, or use 'headroom run'"};
  }
  return {"other_ninja", "another ninja comes first on PATH; change that, or use 'headroom run'"};
}

std::string Line(std::string_view name, std::string_view text) {
  constexpr size_t kNameWidth = 12;
  return Concat(name, ':', std::string(kNameWidth - name.size() - 1, ' '), Printable(text), '\n');
}

std::string SupplyText(const MemorySupply& supply, const MemorySettings& settings) {
  if (!settings.enabled) return "not heeded, since NINJA_MEMORY is off";
  if (supply.limit <= Bytes()) return "none can be found; set NINJA_MEMORY";
  return Concat(FormatBytes(supply.limit), " (", supply.limit_source, "), of which ",
                FormatBytes(supply.available), " is available now");
}

std::string DiskLines(const Checkup& found) {
  if (const std::string& why = found.parking_trouble; !why.empty()) {
    return Line("Parking",
                why + "; ninja ends jobs that do not fit together, and runs them again") +
           Line("Spilling", why);
  }
  const std::string space = Concat(", where ", FormatBytes(found.spill_space), " is free");
  return Line("Parking", "works, so jobs that do not fit together lose no work") +
         Line("Spilling",
              Concat("to ", found.spill_folder, found.spill_space > Bytes() ? space : ""));
}

std::string NinjaText(const PickedNinja& ninja) {
  if (ninja.path.empty()) return "picks no ninja, as there is none on PATH";
  return Concat("picks ", ninja.path, " (",
                ninja.version.empty() ? "it does not run" : ninja.version, ")",
                ninja.is_ours() ? "" : ", which does not watch memory");
}

std::string CheckupAsText(const Checkup& found, const MemorySettings& settings) {
  const MemoryReading& reading = found.reading;
  const DoctorStatus status = StatusOf(found, settings);
  std::string text = Concat(
      Line("Limit", SupplyText(found.supply, settings)),
      Line("Processors", Concat(found.supply.processors)),
      Line("Swap", reading.free_swap > Bytes()
                       ? Concat(FormatBytes(reading.free_swap), " is free for jobs")
                       : "none that jobs can use"),
      Line("One kill", reading.oom_group ? "ends the whole container, so a wider margin is kept"
                                         : "ends only its victim, which ninja then runs again"),
      DiskLines(found),
      Line("Guarding",
           found.can_guard
               ? "'headroom run' can guard any build tool"
               : "'headroom run' cannot see a build's processes, since /proc does not show them"),
      Line("CMake", NinjaText(found.of_cmake)), Line("pip", NinjaText(found.of_pip)),
      "            An isolated build may bring its own, unless it requires ninja-headroom\n"
      "            or is run by 'python -m ninja_headroom'.\n");
  for (const ShippedProfile& profile : found.profiles.found()) {
    text += Line("Profile", profile.Describe());
  }
  for (const auto& [variable, jobs] : found.caps) {
    text += Line("Jobs", Concat(variable, variable == "MAKEFLAGS" ? "=-j" : "=", jobs,
                                " leaves processors idle; a governed build needs no such cap"));
  }
  return text + Line("Governed", Concat(status.is_governed() ? "yes: " : "no: ", status.reason));
}

std::string NinjaAsJson(const PickedNinja& ninja) {
  if (ninja.path.empty()) return "null";
  return JsonObject()
      .Text("path", ninja.path)
      .Text("version", ninja.version)
      .Boolean("is_headroom", ninja.is_ours())
      .Close();
}

std::string CheckupAsJson(const Checkup& found, const MemorySettings& settings) {
  std::vector<std::string> caps;
  for (const auto& [variable, jobs] : found.caps) {
    caps.push_back(JsonObject().Text("variable", variable).Integer("jobs", jobs).Close());
  }
  std::vector<std::string> profiles;
  for (const ShippedProfile& shipped : found.profiles.found()) {
    profiles.push_back(JsonObject()
                           .Text("path", shipped.path())
                           .Integer("jobs", static_cast<int64_t>(shipped.profile.size()))
                           .Text("trouble", shipped.trouble)
                           .Close());
  }
  const DoctorStatus status = StatusOf(found, settings);
  return JsonObject()
             .Integer("version", 1)
             .Boolean("governed", status.is_governed())
             .Text("status", status.word)
             .Text("reason", status.reason)
             .Integer("limit_bytes", found.supply.limit.count())
             .Text("limit_source", found.supply.limit_source)
             .Integer("available_bytes", found.supply.available.count())
             .Integer("processors", found.supply.processors)
             .Integer("swap_bytes", found.reading.free_swap.count())
             .Boolean("one_kill_ends_all", found.reading.oom_group)
             .Boolean("can_park", found.parking_trouble.empty())
             .Text("parking_trouble", found.parking_trouble)
             .Text("spill_folder", found.spill_folder)
             .Integer("spill_free_bytes", found.spill_space.count())
             .Boolean("can_guard", found.can_guard)
             .Json("cmake_ninja", NinjaAsJson(found.of_cmake))
             .Json("pip_ninja", NinjaAsJson(found.of_pip))
             .Array("job_caps", caps)
             .Array("profiles", profiles)
             .Close() +
         '\n';
}

}  // namespace

Result<Diagnosis> Diagnose(const MemorySettings& settings) {
  ASSIGN_OR_RETURN(const Directory here, Directory::Open("."));
  Checkup found{.supply = SurveySupply(settings), .reading = Sensor().Read()};
  CheckDisk(here, settings, found);
  found.can_guard = ProcessTrees().available();
  found.of_cmake = PickNinja({"ninja-build", "ninja", "samu"});
  found.of_pip = PickNinja({"ninja"});
  found.caps = JobCaps(found.supply.processors);
  found.profiles.SearchAround({.build_directory = AbsolutePathOf(here)});
  return Diagnosis{StatusOf(found, settings).is_governed(), CheckupAsText(found, settings),
                   CheckupAsJson(found, settings)};
}

}  // namespace headroom
