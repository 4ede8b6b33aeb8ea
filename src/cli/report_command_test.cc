#include "cli/report_command.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>

#include "base/json_reader.h"
#include "base/text.h"
#include "base/wording.h"
#include "cli/memory_display.h"
#include "reports/account.h"
#include "simulator/recording.h"

namespace headroom {
namespace {

using JobEnding = Timeline::Ending;

// Finer than what is stored, so that rounding on the way to the disk would show.
Timeline AnyTimeline() {
  const auto time = [] { return 1us * *rc::gen::inRange<int64_t>(0, 200'000'000); };
  const auto size = [] { return Bytes(*rc::gen::inRange<int64_t>(1 << 20, int64_t{9} << 30)); };
  Timeline timeline;
  timeline.heading = {.limit_source = "memory.max", .limit = 12_GiB, .cores = 4, .mattered = true};
  for (int i = *rc::gen::inRange(0, 30); i >= 0; --i) {
    Timeline::Attempt attempt{.output = Concat(i, ".o"), .start = time(), .peak = size()};
    attempt.end = attempt.start + time();
    attempt.ending = *rc::gen::element(JobEnding::kDone, JobEnding::kEvicted, JobEnding::kDied);
    if (i == 0) attempt.ending = JobEnding::kDone;
    if (attempt.is_setback()) attempt.lost = AsStored((attempt.end - attempt.start) / 3);
    timeline.Add(attempt);
    timeline.Add({.time = 1s * (30 - i), .used = size(), .limit = 12_GiB, .waiting = i % 3});
  }
  return timeline;
}

KeptRun RunOf(const Timeline& timeline, int64_t began_ms, int64_t group = 1) {
  return {{.began_ms = began_ms, .process_group = group, .folder = "/build"},
          *Timeline::Parse(timeline.Format())};
}

std::map<std::string, double> NumbersOfFirstBuild(const std::string& text) {
  std::map<std::string, double> numbers;
  JsonReader json(text);
  const auto read_total = [&](const std::string& name) {
    const bool wanted = Contains(" peak_bytes evictions deaths lost_seconds ", ' ' + name + ' ');
    wanted ? void(numbers.emplace(name, json.Number(name))) : json.Skip();
  };
  json.Object("the report", [&](const std::string& name) {
    name == "builds" ? json.Array(name, [&] { json.Object("a build", read_total); }) : json.Skip();
  });
  RC_ASSERT(json.Finish().ok());
  return numbers;
}

RC_GTEST_PROP(Report, TheTerminalTheJsonAndThePageGiveTheSameTotals, ()) {
  const Timeline timeline = AnyTimeline();
  const std::vector<RecentBuild> builds = BuildsOf({RunOf(timeline, 0)});
  const std::string terminal =
      ClosingLines(WithTotals({.mattered = true}, AccountOf(timeline)), /*quiet=*/false);
  const std::string report = AnswerReport({}, builds)->text;
  const std::string page = AnswerReport({.page = "-"}, builds)->text;
  auto json = NumbersOfFirstBuild(AnswerReport({.json = true}, builds)->text);

  const std::string peak = FormatBytes(Bytes(static_cast<int64_t>(json.at("peak_bytes"))));
  RC_ASSERT(Contains(terminal, "peaked at " + peak));
  RC_ASSERT(Contains(report, "Peak memory:      " + peak));
  RC_ASSERT(Contains(page, Concat(R"(["Peak memory",")", peak, '"')));

  const auto reruns = static_cast<int>(json.at("evictions") + json.at("deaths"));
  RC_ASSERT(reruns == std::ranges::count_if(timeline.attempts, &Timeline::Attempt::is_setback));
  RC_ASSERT(Contains(page, Concat(R"(["Reruns",")", reruns, '"')));
  RC_ASSERT(Contains(terminal, "rerun") == (reruns > 0));
  if (reruns == 0) return;
  const std::string lost = FormatDuration(Seconds(json.at("lost_seconds"))) + " of work";
  RC_ASSERT(Contains(terminal, Concat(": ", Counted(reruns, "rerun"))));
  RC_ASSERT(Contains(terminal, "cost " + lost));
  RC_ASSERT(Contains(report, Concat(reruns, " (", lost)));
  RC_ASSERT(Contains(page, '"' + lost));
  RC_ASSERT(!Contains(page, R"(["Short of memory","0%")"));
}

RC_GTEST_PROP(Report, RunsOfOneCommandAddUpAndMakeARecordingThatOpens, ()) {
  const Timeline first = AnyTimeline();
  const Timeline second = AnyTimeline();
  const std::vector<RecentBuild> builds = BuildsOf({RunOf(first, 0), RunOf(second, 500)});
  RC_ASSERT(builds.size() == 1U);
  const Account whole = AccountOf(builds[0].timeline);
  RC_ASSERT(whole.jobs == AccountOf(first).jobs + AccountOf(second).jobs);
  const auto recording = sim::ParseRecording(AnswerReport({.recording = "-"}, builds)->text);
  RC_ASSERT(recording.ok());
  RC_ASSERT(recording->jobs.size() == whole.jobs);
}

TEST(Report, AFailureForMemoryIsKeptUnlessALaterRunBuiltTheJob) {
  Timeline failed;
  failed.Add(Timeline::Attempt{.output = "a.o", .end = 1s, .ending = JobEnding::kFailed});
  const Shortfall job{"a.o", "was killed", 1 << 30, 1 << 29,  {1 << 30, "a file"},
                      true,  false,        1 << 29, "no disk"};
  failed.heading.shortfalls = {job};
  const std::string closing = ClosingLines({.shortfalls = {job}}, false, "headroom");
  EXPECT_TRUE(Contains(AnswerReport({}, BuildsOf({RunOf(failed, 0)}))->text, closing));

  const auto json_after = [&](const char* output) {
    Timeline later;
    later.Add(Timeline::Attempt{.output = output, .end = 1s});
    return AnswerReport({.json = true}, BuildsOf({RunOf(failed, 0), RunOf(later, 2000)}))->text;
  };
  EXPECT_TRUE(Contains(json_after("b.o"), R"("cause": "held_by_others")"));
  EXPECT_TRUE(Contains(json_after("a.o"), R"("memory_failures": [])"));
}

TEST(Report, CommandsTypedOneAfterAnotherAreSeparateBuilds) {
  Timeline timeline;
  timeline.Add(Timeline::Attempt{.output = "a.o", .end = 1s, .peak = 90_MiB});
  const auto builds = BuildsOf({RunOf(timeline, 0, /*group=*/1), RunOf(timeline, 2000, 2)});
  ASSERT_EQ(builds.size(), 2);
  EXPECT_EQ(builds[0].runs[0].began_ms, 2000);
  EXPECT_EQ(AnswerReport({.number = 3}, builds).error().message, "only 2 builds can be shown");
}

}  // namespace
}  // namespace headroom
