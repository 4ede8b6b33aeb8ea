#include "cli/doctor.h"

#include <cstdlib>
#include <initializer_list>

#include "base/path.h"
#include "base/text.h"
#include "base/wording.h"
#include "ninja/tools/memory_survey.h"
#include "platform/directory.h"
#include "platform/mover.h"
#include "platform/program.h"
#include "platform/sensor.h"

namespace headroom {
namespace {

std::string Line(std::string_view name, std::string_view text) {
  constexpr size_t kNameWidth = 12;
  return Concat(name, ':', std::string(kNameWidth - name.size() - 1, ' '), text, '\n');
}

std::string LimitText(const MemorySupply& supply, const MemorySettings& settings) {
  if (!settings.enabled) return "not heeded, since NINJA_MEMORY is off";
  if (supply.limit <= Bytes()) return "none can be found; set NINJA_MEMORY";
  return Concat(FormatBytes(supply.limit), " (", supply.limit_source, "), of which ",
                FormatBytes(supply.available), " is available now");
}

// The lines for parking and for spilling, which need the same.
std::string DiskLines(const Directory& here, const MemorySettings& settings) {
  ScratchDisk disk(ScratchFolders(AbsolutePathOf(here), settings.spill_folder));
  const Result<> works = settings.spill ? CheckThatMemoryMoves(disk) : Error{};
  if (!works.ok()) {
    const std::string why = settings.spill ? Concat("not possible: ", works.error().message)
                                           : "off, by NINJA_MEMORY_SPILL";
    return Line("Parking", why + "; jobs that do not fit together are ended and run again") +
           Line("Spilling", why);
  }
  const std::string folder = *disk.Folder();
  const Result<Bytes> free = here.FreeSpace(folder);
  return Line("Parking", "works, so jobs that do not fit together lose no work") +
         Line("Spilling",
              Concat("to ", folder,
                     free.ok() ? Concat(", where ", FormatBytes(*free), " is free") : ""));
}

std::string GuardText() {
  return ProcessTrees().available()
             ? "'headroom run' can guard any build tool"
             : "'headroom run' cannot see a build's processes, since /proc does not show them";
}

// The first of `names` in the first folder of PATH that has any.
std::string NinjaText(const Directory& here, std::initializer_list<std::string_view> names) {
  const char* const search_path = std::getenv("PATH");
  for (const std::string_view folder : Split(search_path != nullptr ? search_path : "", ":")) {
    for (const std::string_view name : names) {
      const std::string path = JoinPath(folder, name);
      const Result<std::optional<FileInfo>> info = here.Stat(path);
      if (!info.ok() || !*info || !(*info)->IsRegular() || ((*info)->mode & 0111) == 0) continue;
      const std::string version = FirstLineFrom(Concat(ShellQuoted(path), " --version"));
      return Concat(path, " (", version.empty() ? "it does not run" : version, ")",
                    Contains(version, "headroom") ? "" : ", which does not watch memory");
    }
  }
  return "no ninja, as there is none on PATH";
}

}  // namespace

Result<std::string> DescribeSurroundings(const MemorySettings& settings) {
  ASSIGN_OR_RETURN(const Directory here, Directory::Open("."));
  const MemoryReading reading = Sensor().Read();
  const MemorySupply supply = SurveySupply(settings);
  return Concat(
      Line("Limit", LimitText(supply, settings)), Line("Processors", Concat(supply.processors)),
      Line("Swap", reading.free_swap > Bytes()
                       ? Concat(FormatBytes(reading.free_swap), " is free for jobs")
                       : "none that jobs can use"),
      Line("One kill", reading.oom_group ? "ends the whole container, so a wider margin is kept"
                                         : "ends only its victim, which is then run again"),
      DiskLines(here, settings), Line("Guarding", GuardText()),
      Line("CMake", Concat("picks ", NinjaText(here, {"ninja-build", "ninja", "samu"}))),
      Line("pip", Concat("picks ", NinjaText(here, {"ninja"}))),
      "            An isolated build may bring its own, unless run by 'python -m "
      "ninja.headroom'.\n");
}

}  // namespace headroom
