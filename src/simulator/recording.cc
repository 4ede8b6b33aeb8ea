#include "simulator/recording.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/json.h"
#include "base/json_reader.h"
#include "base/text.h"
#include "toolchain/outline.h"

namespace headroom::sim {
namespace {

constexpr int kRecordingVersion = 1;

double ReadUpTo(JsonReader& in, std::string_view what, double most) {
  const double value = in.Number(what);
  if (value >= 0 && value <= most) return value;
  in.Fail(Concat(what, " must be between 0 and ", Fixed(most, 0)));
  return 0;
}

void ReadPoint(JsonReader& in, std::vector<Point>& curve) {
  Point point;
  int values = 0;
  in.Array("a point of a curve", [&] {
    if (++values == 1) {
      point.time = Seconds(ReadUpTo(in, "a point's seconds", Recording::kLongestJob / 1s));
    } else if (values == 2) {
      point.size = 1_MiB * ReadUpTo(in, "a point's MiB", Recording::kLargestJob / 1_MiB);
    } else {
      in.Skip();
    }
  });
  if (values < 2) in.Fail("a point of a curve must be [seconds, MiB]");
  if (curve.empty() && point.time > 0s) curve.emplace_back();
  if (!curve.empty() && point.time < curve.back().time) in.Fail("a curve's seconds must rise");
  curve.push_back(point);
}

RecordedJob ReadJob(JsonReader& in, std::vector<std::string>& after) {
  RecordedJob job;
  in.Object("a job", [&](const std::string& name) {
    if (name == "output") {
      job.output = in.Text("\"output\"");
    } else if (name == "command") {
      const std::string command = in.Text("\"command\"");
      if (job.outline.empty() && !command.empty()) job.outline = OutlineOf(ReadCommand(command));
    } else if (name == "outline") {
      job.outline = in.Text("\"outline\"");
    } else if (name == "after") {
      in.Array("\"after\"", [&] { after.push_back(in.Text("an item of \"after\"")); });
    } else if (name == "curve") {
      in.Array("\"curve\"", [&] { ReadPoint(in, job.curve); });
    } else if (name == "cores") {
      job.cores = std::round(ReadUpTo(in, "\"cores\"", 4096));
    } else if (name == "pool") {
      job.pool = in.Text("\"pool\"");
    } else if (name == "input_bytes") {
      job.input_size = Bytes(std::llround(ReadUpTo(in, "\"input_bytes\"", 1e15)));
    } else {
      in.Skip();
    }
  });
  if (job.output.empty()) in.Fail("a job has no \"output\"");
  if (job.curve.empty()) in.Fail(Concat("job ", JsonString(job.output), " has no \"curve\""));
  return job;
}

Result<> LinkJobs(Recording& recording, const std::vector<std::vector<std::string>>& after) {
  std::vector<RecordedJob>& jobs = recording.jobs;
  std::unordered_map<std::string_view, uint32_t> indexes;
  for (const RecordedJob& job : jobs) {
    if (!indexes.emplace(job.output, indexes.size()).second) {
      return Error{Concat("two jobs have the output ", JsonString(job.output))};
    }
  }
  for (size_t i = 0; i < jobs.size(); ++i) {
    for (const std::string& name : after[i]) {
      const auto found = indexes.find(name);
      if (found == indexes.end()) {
        return Error{Concat("job ", JsonString(jobs[i].output), " comes after ", JsonString(name),
                            ", which is no job")};
      }
      jobs[i].after.push_back(found->second);
    }
    std::sort(jobs[i].after.begin(), jobs[i].after.end());
    jobs[i].after.erase(std::unique(jobs[i].after.begin(), jobs[i].after.end()),
                        jobs[i].after.end());
  }

  std::vector<bool> can_run(jobs.size());
  for (const uint32_t index : InDependencyOrder(recording)) can_run[index] = true;
  auto stuck =
      static_cast<size_t>(std::find(can_run.begin(), can_run.end(), false) - can_run.begin());
  if (stuck == jobs.size()) return {};
  // Going back from a job that cannot run leads into the cycle.
  for (std::vector<bool> seen(jobs.size()); !seen[stuck];) {
    seen[stuck] = true;
    const std::vector<uint32_t>& inputs = jobs[stuck].after;
    stuck = *std::find_if(inputs.begin(), inputs.end(), [&](uint32_t i) { return !can_run[i]; });
  }
  return Error{Concat("job ", JsonString(jobs[stuck].output), " comes after itself, in a cycle")};
}

// Without the zeros at the end, which would be a third of a file.
std::string ShortNumber(double value, int decimals) {
  std::string text = Fixed(value, decimals);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace

Bytes RecordedJob::peak() const {
  Bytes most;
  for (const Point& point : curve) most = std::max(most, point.size);
  return most;
}

Result<> CheckRecordingSize(uint64_t bytes) {
  if (bytes <= static_cast<uint64_t>(Recording::kLargestFile.count())) return {};
  return Error{Concat("a recording may be at most ", FormatBytes(Recording::kLargestFile))};
}

Result<Recording> ParseRecording(std::string_view json) {
  RETURN_IF_ERROR(CheckRecordingSize(json.size()));
  Recording recording;
  std::vector<std::vector<std::string>> after;
  bool has_version = false;
  bool has_jobs = false;
  JsonReader in(json);
  in.Object("a recording", [&](const std::string& name) {
    if (name == "version") {
      has_version = true;
      if (in.Number("\"version\"") != kRecordingVersion) {
        in.Fail(Concat("this ninja reads only version ", kRecordingVersion, " of recordings"));
      }
    } else if (name == "about") {
      recording.about = in.Text("\"about\"");
    } else if (name == "pools") {
      in.Object("\"pools\"", [&](const std::string& pool) {
        recording.pools[pool] = static_cast<int>(ReadUpTo(in, "a pool's depth", 1e9));
      });
    } else if (name == "jobs") {
      has_jobs = true;
      in.Array("\"jobs\"", [&] {
        if (recording.jobs.size() == Recording::kMostJobs) {
          in.Fail(Concat("a recording may have at most ", Recording::kMostJobs, " jobs"));
        }
        recording.jobs.push_back(ReadJob(in, after.emplace_back()));
      });
    } else {
      in.Skip();
    }
  });
  RETURN_IF_ERROR(in.Finish());
  if (!has_version) return Error{"not a recording: it has no \"version\""};
  if (!has_jobs) return Error{"not a recording: it has no \"jobs\""};
  RETURN_IF_ERROR(LinkJobs(recording, after));
  return recording;
}

std::string FormatRecording(const Recording& recording) {
  std::vector<std::string> lines;
  for (const RecordedJob& job : recording.jobs) {
    std::string after;
    for (const uint32_t index : job.after) {
      after += Concat(after.empty() ? "" : ", ", JsonString(recording.jobs[index].output));
    }
    std::string curve;
    for (const Point& point : job.curve) {
      curve += Concat(curve.empty() ? "[" : ", [", ShortNumber(point.time / 1s, 3), ", ",
                      ShortNumber(point.size / 1_MiB, 1), ']');
    }
    JsonObject line;
    const std::string kind = ReadOutline(job.outline).kind;
    line.Text("output", job.output).Text("command", kind.substr(0, kind.find(' ')));
    if (!job.outline.empty()) line.Text("outline", job.outline);
    line.Json("after", Concat('[', after, ']')).Json("curve", Concat('[', curve, ']'));
    if (job.cores != 1) line.Json("cores", ShortNumber(job.cores, 2));
    if (!job.pool.empty()) line.Text("pool", job.pool);
    if (job.input_size > Bytes()) line.Integer("input_bytes", job.input_size.count());
    lines.push_back(line.Close());
  }
  JsonObject whole;
  whole.Integer("version", kRecordingVersion);
  if (!recording.about.empty()) whole.Text("about", recording.about);
  JsonObject pools;
  for (const auto& [name, depth] : recording.pools) pools.Integer(name, depth);
  if (!recording.pools.empty()) whole.Json("pools", pools.Close());
  return whole.Array("jobs", lines).Close() + '\n';
}

std::vector<uint32_t> InDependencyOrder(const Recording& recording) {
  std::vector<uint32_t> order;
  std::vector<size_t> missing;
  std::vector<std::vector<uint32_t>> dependents(recording.jobs.size());
  for (const RecordedJob& job : recording.jobs) {
    const auto index = static_cast<uint32_t>(missing.size());
    missing.push_back(job.after.size());
    if (job.after.empty()) order.push_back(index);
    for (const uint32_t input : job.after) dependents[input].push_back(index);
  }
  for (size_t next = 0; next < order.size(); ++next) {
    for (const uint32_t dependent : dependents[order[next]]) {
      if (--missing[dependent] == 0) order.push_back(dependent);
    }
  }
  return order;
}

Recording Repeated(const Recording& recording, int copies) {
  Recording larger = recording;
  for (int copy = 1; copy < copies; ++copy) {
    const auto offset = static_cast<uint32_t>(larger.jobs.size());
    for (RecordedJob job : recording.jobs) {
      job.output = Concat("copy", copy, '/', job.output);
      for (uint32_t& index : job.after) index += offset;
      larger.jobs.push_back(std::move(job));
    }
  }
  return larger;
}

}  // namespace headroom::sim
