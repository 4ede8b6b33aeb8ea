#include "simulator/measured.h"

#include <algorithm>
#include <cmath>

#include "governor/estimates.h"
#include "toolchain/outline.h"

namespace headroom::sim {
namespace {

// A slice holds the most that the job reached in it: at its end if the job grew, at its start if it
// shrank, and otherwise somewhere inside.
std::vector<Point> PointsOf(const JobRecord& record) {
  const Curve curve = CurveOf(record);
  std::vector<Point> points(1);
  const auto add = [&](double slices, double share) {
    const Point point{record.duration * (slices / Curve::kSlices), record.peak * share};
    const size_t count = points.size();
    if (count > 1 && points[count - 2].size == point.size && points.back().size == point.size) {
      points.pop_back();
    }
    points.push_back(point);
  };
  for (int i = 0; i < Curve::kSlices; ++i) {
    const double before = i > 0 ? curve[i - 1] : 0;
    const double after = curve[std::min(i + 1, Curve::kSlices - 1)];
    if (curve[i] > std::max(before, after)) add(i + 0.5, curve[i]);
    add(i + 1, std::min(curve[i], after));
  }
  return points;
}

}  // namespace

RecordedJob JobAsAsked(std::string_view output, std::string_view outline, JobRecord record,
                       int cores) {
  const Tuning tuning;
  RecordedJob recorded{.output = std::string(output), .outline = std::string(outline)};
  if (const int threads = ReadOutline(outline).Threads(cores); threads > 1) {
    if (record.threads > 0) record = WithThreads(tuning, record, threads);
    recorded.cores = std::round(1s / WithThreads(tuning, {.duration = 1s}, threads).duration);
  }
  record.duration = std::max<Seconds>(record.duration, 1ms * 2 * Curve::kSlices);  // As printed.
  recorded.curve = PointsOf(record);
  return recorded;
}

}  // namespace headroom::sim
