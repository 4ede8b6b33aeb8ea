#include "ninja/build/job_slots.h"

#include <algorithm>
#include <climits>

#include "base/text.h"
#include "platform/cpus.h"
#include "platform/program.h"

namespace headroom {
namespace {

int JobLimit(const BuildOptions& options, bool has_jobserver) {
  if (options.dry_run || has_jobserver) return INT_MAX;
  if (!options.jobs) return DefaultJobs();
  return *options.jobs > 0 ? *options.jobs : INT_MAX;
}

// Whether, with one more job, we could still watch memory and open logs, depfiles and rspfiles.
bool HasSpareDescriptors(int running, int limit) {
  if (running + 64 < limit / 4) return true;  // Too few jobs for it to be worth finding out.
  return CanOpenDescriptors(8 + std::min(limit / 8, 256));
}

}  // namespace

int DefaultJobs() {
  const int cpus = std::max(static_cast<int>(UsableCpus()), 1);
  return cpus <= 2 ? cpus + 1 : cpus + 2;
}

JobSlots::JobSlots(const BuildOptions& options, std::optional<Jobserver> jobserver)
    : jobserver_(std::move(jobserver)),
      max_jobs_(JobLimit(options, jobserver_.has_value())),
      width_(jobserver_ ? JobserverWidth(options.makeflags).value_or(DefaultJobs()) : max_jobs_),
      max_load_(options.dry_run ? 0 : options.max_load),
      descriptor_limit_(DescriptorLimit()) {
  ReadLoad();
}

void JobSlots::ReadLoad() { spare_load_ = max_load_ > 0 ? max_load_ - LoadAverage() : INT_MAX; }

bool JobSlots::HasRoom(int running) const {
  return running == 0 || (running < max_jobs_ && spare_load_ >= 1 &&
                          HasSpareDescriptors(running, descriptor_limit_));
}

bool JobSlots::Claim(int running) {
  if (jobserver_ && !jobserver_->GrowTo(running + 1)) return false;
  --spare_load_;
  return true;
}

void JobSlots::Release(int running) {
  if (jobserver_) jobserver_->ShrinkTo(running);
}

std::optional<Jobserver> JoinJobserver(const BuildOptions& options, BuildListener& listener) {
  using Severity = BuildListener::Severity;
  if (options.jobs || options.dry_run) return std::nullopt;
  const Result<std::optional<JobserverAddress>> address = FindJobserver(options.makeflags);
  if (!address.ok()) {
    listener.OnMessage(Severity::kWarning, Concat("Ignoring jobserver: ", address.error().message,
                                                  " [", options.makeflags, "]"));
    return std::nullopt;
  }
  if (!address->has_value()) return std::nullopt;

  listener.OnMessage(Severity::kInfo, Concat("Jobserver mode detected: ", options.makeflags));
  Result<Jobserver> jobserver = Jobserver::Connect(**address);
  if (jobserver.ok()) return *std::move(jobserver);
  listener.OnMessage(Severity::kError,
                     Concat("Could not initialize jobserver: ", jobserver.error().message));
  return std::nullopt;
}

}  // namespace headroom
