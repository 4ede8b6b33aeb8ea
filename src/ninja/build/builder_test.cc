// The embedding API, with real commands.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/text.h"
#include "engine/headroom.h"
#include "ninja/build/progress_meter.h"

namespace headroom {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class BuilderTest : public testing::Test, public BuildListener {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "builder-XXXXXX";
    folder_ = mkdtemp(name.data());
    setenv("XDG_CACHE_HOME", (folder_ / "cache").c_str(), /*overwrite=*/1);
  }
  void TearDown() override { fs::remove_all(folder_); }

  BuildOptions WithManifest(std::string_view text) const {
    std::ofstream(folder_ / "build.ninja") << "rule run\n  command = $cmd\n" << text;
    return {.directory = folder_, .jobs = 1};
  }

  void OnJobStarted(const JobInfo& job, const BuildProgress& progress) override {
    events_.push_back(Concat("start ", job.outputs[0], ' ', progress.started, '/', progress.total));
  }
  void OnJobFinished(const JobInfo& job, const JobResult& result,
                     const BuildProgress& /*progress*/) override {
    events_.push_back(Concat("end ", job.outputs[0], ' ', result.code, ' ', result.output));
  }
  void OnRetried(const Setback& setback) override {
    events_.push_back(Concat("retry ", setback.output));
  }

  fs::path folder_;
  std::vector<std::string> events_;
};

TEST_F(BuilderTest, ReportsEventsAndLeavesTheHostAlone) {
  Builder builder(WithManifest("build a: run\n  cmd = mkdir once 2>&- && kill -9 $$$$; touch a\n"
                               "build sub/b: run a\n  cmd = printf hello; touch sub/b\n"),
                  *this);
  const fs::path before = fs::current_path();
  const auto open_descriptors = [] { return std::distance(fs::directory_iterator("/dev/fd"), {}); };
  const auto descriptors_before = open_descriptors();
  testing::internal::CaptureStdout();
  EXPECT_EQ(builder.Build({"sub/b"}).status, BuildResult::Status::kBuilt);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");

  EXPECT_THAT(events_, ElementsAre("start a 1/2", "retry a", "start a 1/2", "end a 0 ",
                                   "start sub/b 2/2", "end sub/b 0 hello"));
  EXPECT_TRUE(fs::exists(folder_ / "sub/b"));
  EXPECT_EQ(fs::current_path(), before);
  EXPECT_EQ(open_descriptors(), descriptors_before);
  EXPECT_EQ(signal(SIGINT, SIG_DFL), SIG_DFL);
  EXPECT_EQ(builder.Build().status, BuildResult::Status::kUpToDate);
}

TEST_F(BuilderTest, SaysWhyItFailed) {
  Builder builder(WithManifest("build a: run\n  cmd = exit 7\n"), *this);
  const BuildResult failed = builder.Build();
  EXPECT_EQ(failed.status, BuildResult::Status::kStopped);
  EXPECT_EQ(failed.exit_code, 7);
  EXPECT_EQ(builder.Build({"b"}).message, "unknown target 'b', did you mean 'a'?");
  EXPECT_EQ(Builder({.directory = "/dev/null"}, *this).Build().message,
            "opening '/dev/null': Not a directory");
}

TEST_F(BuilderTest, AnotherThreadCanCancelForGood) {
  Builder builder(WithManifest("build a: run\n  cmd = touch a; exec sleep 100\n"), *this);
  std::thread canceller([&] {
    while (!fs::exists(folder_ / "a")) std::this_thread::sleep_for(1ms);
    builder.Cancel();
  });
  EXPECT_TRUE(builder.Build().cancelled);
  canceller.join();
  EXPECT_FALSE(fs::exists(folder_ / "a"));
  EXPECT_TRUE(builder.Build().cancelled);
  EXPECT_THAT(events_, ElementsAre("start a 1/1"));
}

TEST(ProgressMeter, WeighsCommandsByTheirLoggedTimes) {
  ProgressMeter meter;
  meter.Planned(1s);
  meter.Planned(6s);
  meter.Planned(std::nullopt);
  EXPECT_EQ(meter.Read(1s).fraction, 0);
  meter.Finished(1s, /*took=*/2s);
  EXPECT_DOUBLE_EQ(meter.Read(2s).fraction, 2.0 / (2 + 6 + 4));
  meter.Dropped(6s);
  EXPECT_DOUBLE_EQ(meter.Read(2s).fraction, 0.5);
}

TEST(ProgressMeter, ComesToDistrustALogFromACachedBuild) {
  ProgressMeter meter;
  for (int i = 0; i < 4; ++i) meter.Planned(100ms);
  meter.Finished(100ms, /*took=*/10s);
  EXPECT_GT(meter.Read(10s).fraction, 0.9);
  EXPECT_DOUBLE_EQ(meter.Read(15s).fraction, 0.25);
}

}  // namespace
}  // namespace headroom
