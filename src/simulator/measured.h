// From what a build measured to what a recording holds.
#pragma once

#include <string_view>

#include "governor/job_record.h"
#include "simulator/recording.h"

namespace headroom::sim {

// The job as it would run unnarrowed on `cores`, since that is what its command says.
RecordedJob JobAsAsked(std::string_view output, std::string_view command, JobRecord record,
                       int cores);

}  // namespace headroom::sim
