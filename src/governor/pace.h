// How closely the jobs are watched: when the next sample is due, and what the machine is to look
// out for until then.
#pragma once

#include "governor/admission.h"

namespace headroom {

// `quiet_for` is the time since a job last ended, or a part came or was let go on. `has_alarm` says
// that the machine keeps watch between samples.
Seconds TimeToNextSample(const Snapshot& now, const Admission& admission, Seconds quiet_for,
                         bool has_alarm);

Alarm AlarmFor(const Snapshot& now, const Supply& supply);

}  // namespace headroom
