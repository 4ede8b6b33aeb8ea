// Holds a build's sizes against an earlier profile and against limits, so that CI can fail the
// change that makes a file too heavy. Only what was measured in this build is judged.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "reports/build_sizes.h"
#include "sizes/profile.h"

namespace headroom {

struct SizeLimits {
  std::optional<Bytes> size;
  std::optional<Quota> growth;  // A share is of the earlier size, and may pass 1.
};

// A size, or any percentage from 0 up.
Result<Quota> ParseGrowth(std::string_view text);

struct Finding {
  std::string output;
  Bytes peak;
  bool lower_bound = false;
  Bytes earlier;  // Zero if there is none to compare with.
  bool too_large = false;
  bool grew_too_much = false;

  bool fails() const { return too_large || grew_too_much; }
};

struct Comparison {
  SizeLimits limits;
  bool has_earlier = false;
  std::vector<Finding> findings;  // Jobs that grew or passed a limit; those that fail come first.
  int compared = 0;
  int uncompared = 0;  // New, or else not known earlier as a whole run with as many threads.
  int unmeasured = 0;  // A cache served them.

  bool passed() const { return findings.empty() || !findings.front().fails(); }
};

// `earlier` may be null.
Comparison Compare(const std::vector<NamedSize>& jobs, const Profile* earlier, SizeLimits limits);

std::string ComparisonAsText(const Comparison& comparison);
std::string ComparisonAsMarkdown(const Comparison& comparison);
JsonObject JsonOf(const Comparison& comparison);
// A sentence for each job that fails.
std::vector<std::string> ComplaintsOf(const Comparison& comparison);

}  // namespace headroom
