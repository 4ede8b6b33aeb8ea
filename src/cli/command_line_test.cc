#include "cli/command_line.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace headroom {
namespace {

Result<CommandLine> ParseWords(std::vector<std::string> words) {
  words.insert(words.begin(), "ninja");
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  return ParseCommandLine(static_cast<int>(words.size()), argv.data());
}

std::string ExpandFormat(const Result<StatusFormat>& format, const BuildProgress& progress) {
  if (!format.ok()) return format.error().message;
  return format->Expand({progress, /*running=*/2, RecentRate(), MemoryDisplay(), "CC a.o"});
}

TEST(CommandLine, MixesOptionsAndTargetsUntilATool) {
  const CommandLine build = *ParseWords({"a", "-nj", "4", "--q", "b", "--verb", "--", "-c"});
  EXPECT_THAT(build.operands, testing::ElementsAre("a", "b", "-c"));
  EXPECT_EQ(build.build.jobs, 4);
  EXPECT_TRUE(build.build.dry_run);
  EXPECT_EQ(build.verbosity, Verbosity::kVerbose);

  const CommandLine tool = *ParseWords({"lost", "-t", "clean", "-n", "x"});
  EXPECT_THAT(tool.operands, testing::ElementsAre("-n", "x"));
  EXPECT_FALSE(tool.build.dry_run);
}

TEST(CommandLine, ReadsMemoryOptions) {
  const MemorySettings memory =
      ParseWords({"--memory", "50%", "--pool-memory=link=1G,cc=2G", "--pool=link=3G",
                  "--memory-profile=sizes", "--memory-isolate", "-d", "memory"})
          ->build.memory;
  EXPECT_EQ(memory.budget.share, 0.5);
  EXPECT_EQ(memory.budget_origin, "--memory");
  ASSERT_EQ(memory.pools.size(), 2);
  EXPECT_EQ(memory.pools[1].pool, "link");
  EXPECT_EQ(memory.pools[1].amount.bytes, (3_GiB).count());
  EXPECT_EQ(memory.profile, "sizes");
  EXPECT_TRUE(memory.isolate && memory.explain && memory.enabled);
  EXPECT_FALSE(ParseWords({"--memory-isolate=No"})->build.memory.isolate);
  EXPECT_TRUE(memory.spill);
  EXPECT_FALSE(ParseWords({"--memory-spill", "Off"})->build.memory.spill);
  EXPECT_EQ(ParseWords({"--memory-spill=on"})->build.memory.spill_folder, "");
  EXPECT_EQ(ParseWords({"--memory-spill=/mnt/a b"})->build.memory.spill_folder, "/mnt/a b");
}

TEST(StatusFormat, ExpandsPlaceholders) {
  const auto format = StatusFormat::ParsePrefix("%s %f %t %u %r|%p|%P|%o %e %E %w %W %% ");
  EXPECT_EQ(ExpandFormat(format, {.total = 8, .started = 2, .elapsed = 0.5}),
            "2 0 8 6 2|  0%|  0%|0.0 0.500 ? 00:00 ? % CC a.o");
  EXPECT_EQ(ExpandFormat(format, {800, 301, 300, /*elapsed=*/1200, /*fraction=*/0.25}),
            "301 300 800 499 2| 37%| 25%|0.2 1200.000 3600.000 0:20:00 1:00:00 % CC a.o");
  EXPECT_EQ(ExpandFormat(StatusFormat::ParsePrefix("%z"), {}),
            "unknown placeholder '%z' in $NINJA_STATUS");
}

TEST(StatusFormat, ExpandsVariables) {
  const auto expand = [](std::string_view text) {
    return ExpandFormat(StatusFormat::ParseLine(text), {.total = 8, .finished = 3});
  };
  EXPECT_EQ(expand("$description: ${finished}of$ $total. $$5 %t"), "CC a.o: 3of 8. $5 %t");
  EXPECT_EQ(expand("$total-1"), "unknown variable 'total-1' in --status format");
  for (const char* text : {"$", "${total", "${}", "$!"}) {
    EXPECT_THAT(expand(text), testing::StartsWith("invalid --status: bad $-escape"));
  }
}

TEST(RecentRate, CoversTheLastFewChanges) {
  RecentRate rate(/*window=*/2);
  rate.Observe({.finished = 0, .elapsed = 1});
  rate.Observe({.finished = 0, .elapsed = 2});
  EXPECT_EQ(rate.Format(), "?");
  rate.Observe({.finished = 1, .elapsed = 5});
  EXPECT_EQ(rate.Format(), "0.5");
  rate.Observe({.finished = 2, .elapsed = 6});
  EXPECT_EQ(rate.Format(), "2.0");
}

}  // namespace
}  // namespace headroom
