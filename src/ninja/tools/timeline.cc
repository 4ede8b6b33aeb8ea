#include "ninja/tools/timeline.h"

#include "base/path.h"
#include "base/text.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/messages.h"
#include "platform/program.h"
#include "reports/page.h"

namespace headroom {
namespace {

constexpr std::string_view kTimelineUsage = R"(usage: ninja -t timeline [--trace] > FILE

Draws the last build that ran commands, as one self-contained HTML page.
On a terminal it writes ninja-timeline.html (or .json) instead of printing.

options:
  --trace  write a trace for ui.perfetto.dev instead
)";

Result<Timeline> LoadTimeline(const Workspace& workspace) {
  const std::string path = workspace.StatePath(kTimelineFileName);
  const auto about_file = [&](const Error& error) {
    return Error{Concat(path, ": ", error.message)};
  };
  const Result<std::optional<FileContents>> contents = workspace.directory().Read(path);
  if (!contents.ok()) return about_file(contents.error());
  if (!contents->has_value()) {
    return Error{"there is no timeline here yet; each build that runs a command records one"};
  }
  Result<Timeline> timeline = Timeline::Parse((*contents)->text());
  return timeline.ok() ? std::move(timeline) : about_file(timeline.error());
}

}  // namespace

Result<int> RunTimeline(Workspace& workspace, const ToolRequest& request) {
  constexpr char kTrace = 1;
  const auto arguments =
      ParseToolArguments("timeline", request.arguments, {{kTrace, "trace"}}, kTimelineUsage);
  if (!arguments) return 1;
  if (!arguments->operands.empty()) {
    return Error{Concat("-t timeline takes no targets or file names; to save it, write '> ",
                        arguments->operands[0], "'")};
  }
  ASSIGN_OR_RETURN(const Timeline timeline, LoadTimeline(workspace));
  const std::string directory = AbsolutePathOf(workspace.directory());
  const bool trace = arguments->Has(kTrace);
  const std::string text = trace ? TimelineTrace(timeline) : TimelinePage(timeline, directory);
  if (!IsStdoutTerminal()) {
    Print(text);
    return 0;
  }
  const std::string_view name = trace ? "ninja-timeline.json" : "ninja-timeline.html";
  RETURN_IF_ERROR(workspace.directory().Write(name, text));
  Print(Concat("ninja: wrote ", JoinPath(directory, name), '\n'));
  return 0;
}

}  // namespace headroom
