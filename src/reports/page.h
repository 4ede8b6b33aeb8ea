// A timeline as one self-contained HTML page, and as a trace for other viewers.
#pragma once

#include <string>
#include <string_view>

#include "reports/timeline.h"

namespace headroom {

std::string TimelinePage(const Timeline& timeline, std::string_view folder);
// The Trace Event format, which Perfetto and chrome://tracing read.
std::string TimelineTrace(const Timeline& timeline);

}  // namespace headroom
