// From what a build measured to what a recording holds.
#pragma once

#include <string_view>

#include "simulator/recording.h"
#include "sizes/job_record.h"

namespace headroom::sim {

// The job as it would run unnarrowed on `cores`, since that is what its command says.
RecordedJob JobAsAsked(std::string_view output, std::string_view outline, JobRecord record,
                       int cores);

}  // namespace headroom::sim
