// The stores that outlive a build folder, and the key that they share.
#include "sizes/job_record.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/text.h"
#include "sizes/history.h"
#include "sizes/profile.h"

namespace headroom {
namespace {

constexpr std::string_view kReportFixtures = HEADROOM_SOURCE_DIR "/tests/fixtures/";

std::string ReportFixture(std::string_view name) {
  std::ostringstream text;
  text << std::ifstream(Concat(kReportFixtures, name)).rdbuf();
  return text.str();
}

JobIdentity JobNamed(std::string_view output) {
  return {.build_directory = "/b", .output = output, .command = "tool"};
}

TEST(PortableName, HidesWhereTheBuildAndItsSourcesAre) {
  const auto name = [](std::string_view output, std::string_view input) {
    return PortableName({"/tmp/pip-x1/build", output, input, ""});
  };
  EXPECT_EQ(name("CMakeFiles/t.dir/src/a.cc.o", "/tmp/pip-x1/src/a.cc"),
            "CMakeFiles/t.dir/src/a.cc.o");
  EXPECT_EQ(name("/tmp/pip-x1/build/csrc/a.o", "/tmp/pip-x1/csrc/a.cu"), "csrc/a.o");
  EXPECT_EQ(name("/tmp/pip-x1/build/tmp/pip-x1/csrc/a.o", "/tmp/pip-x1/csrc/a.cu"), "*/a.o");
  EXPECT_EQ(name("t.dir/tmp/pip-x1/src/a.cc.o", "../src/a.cc"), "t.dir/*/a.cc.o");
  EXPECT_EQ(name("t.p/_tmp_pip-y2_a.c.o", "/tmp/pip-y2/a.c"), "t.p/*_a.c.o");
  EXPECT_EQ(name("t.dir/0123456789abcdef0123456789abcdef/x/a.o", "/s/a.c"), "t.dir/*/a.o");
  EXPECT_EQ(name("/tmp/pip-x1/build-lib/_C.so", "a.o"), "*/_C.so");
}

class HistoryTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  History Open() const { return History(History::DirectoryFor("", root_)); }

  uint64_t FingerprintOf(std::string_view folder, std::string_view source,
                         std::string_view flags) const {
    const std::string project = Concat(root_, '/', folder);
    std::filesystem::create_directory(project);
    std::ofstream(project + "/main.cc") << source;
    return Fingerprint({project + "/build", "main.o", "../main.cc",
                        Concat("cd ", project, " && /usr/bin/g++ ", flags, " -I", project,
                               " -isystem ", project, "/include -c ", project, "/main.cc")});
  }

  std::string root_ = testing::TempDir() + "history-XXXXXX";
};

TEST_F(HistoryTest, FingerprintFollowsTheSourceAndFlagsButNotTheFolder) {
  const uint64_t original = FingerprintOf("pip-x1", "int a;", "-O2");
  EXPECT_EQ(FingerprintOf("pip-y22", "int a;", "-O2"), original);
  EXPECT_NE(FingerprintOf("pip-x1", "int b;", "-O2"), original);
  EXPECT_NE(FingerprintOf("pip-x1", "int a;", "-O0"), original);
}

TEST_F(HistoryTest, AWholeRunReplacesWhatWasKnownAndALowerBoundOnlyRaisesIt) {
  const JobRecord whole{200_MiB, false, 12s, 0.5, 1};
  EXPECT_FALSE(Open().Find(JobNamed("a.o")));
  Open().Record(JobNamed("a.o"), {.peak = 900_MiB, .lower_bound = true});
  Open().Record(JobNamed("a.o"), whole);
  Open().Record(JobNamed("a.o"), {.peak = 100_MiB, .lower_bound = true});
  Open().Record(JobNamed("a.o"), {.peak = 1_MiB});  // Such as a hit in ccache.
  EXPECT_EQ(Open().Find(JobNamed("a.o")), whole);
  Open().Record(JobNamed("a.o"), {.peak = 300_MiB, .lower_bound = true});
  EXPECT_EQ(Open().Find(JobNamed("a.o")), (JobRecord{.peak = 300_MiB, .lower_bound = true}));
  EXPECT_FALSE(Open().Find({"/b", "a.o", "", "another tool"}));
}

TEST_F(HistoryTest, StaysBoundedAndKeepsTheLatest) {
  History history = Open();
  const auto command = [](int number) { return Concat("tool ", number); };
  for (int i = 0; i < 3000; ++i) history.Record({"/b", "a.o", "", command(i)}, {.peak = 1_GiB});
  for (const auto& file : std::filesystem::directory_iterator(History::DirectoryFor("", root_))) {
    EXPECT_LE(file.file_size(), History::kMaxShardBytes);
  }
  EXPECT_TRUE(history.Find({"/b", "a.o", "", command(2999)}));
  EXPECT_FALSE(history.Find({"/b", "a.o", "", command(0)}));
}

TEST_F(HistoryTest, FindsEachJobAmongManyThatShareItsFile) {
  History writer = Open();
  for (int i = 0; i < 1000; ++i) {
    writer.Record(JobNamed(Concat(i % 500)), {.peak = 1_MiB * (40 + i)});
  }
  History reader = Open();
  for (int i = 0; i < 500; ++i) {
    EXPECT_EQ(reader.Find(JobNamed(Concat(i))), JobRecord{.peak = 1_MiB * (540 + i)}) << i;
  }
  EXPECT_FALSE(reader.Find(JobNamed("500")));
}

TEST_F(HistoryTest, DoesNotMakeAMissingHome) {
  History(History::DirectoryFor("relative", root_ + "/gone")).Record(JobNamed("a"), {1_GiB});
  EXPECT_TRUE(std::filesystem::is_empty(root_));
}

TEST(History, DropsDamagedLines) {
  EXPECT_EQ(CompactHistoryShard("1:2 peak=51:3 peak=9MiB\n\n4:5 peak=40MiB\n6:7 peak=40M"),
            "4:5 peak=40MiB\n");
}

TEST(History, OpensVersion1) {
  History history(Concat(kReportFixtures, "history-v1"));
  EXPECT_EQ(history.Find(JobNamed("a.o")), (JobRecord{700_MiB, false, 12s, 0.5, 1}));
}

TEST(Profile, OpensVersion1AndWritesItBack) {
  const std::string text = ReportFixture("profile-v1.txt");
  const Result<Profile> profile = Profile::Parse(text, "p");
  ASSERT_TRUE(profile.ok());
  const auto without_comment = [](std::string lines) {
    const size_t second = lines.find("\n#");
    return lines.erase(second, lines.find('\n', second + 1) - second);
  };
  EXPECT_EQ(without_comment(profile->Format()), without_comment(text));
  EXPECT_EQ(profile->Find({"/b", "CMakeFiles/app.dir/s/x/main.cc.o", "/s/x/main.cc", ""}),
            (JobRecord{608_MiB, false, 14s, 0.6}));
  EXPECT_EQ(profile->Find(JobNamed("my app=1")), (JobRecord{2_GiB, true}));
}

TEST(Profile, ReadsTheSameHoweverItWasTypedOrSaved) {
  for (const std::string_view text :
       {"\xEF\xBB\xBF# ninja memory profile v1\r\n\r\na b.o peak=1536MiB time=9s\r\n",
        "  a b.o\ttime = 9 \tpeak = 1.5 gb  # measured", "a b.o peak=1G\ra b.o peak=1.5G time=9"}) {
    const Result<Profile> profile = Profile::Parse(text, "p");
    ASSERT_TRUE(profile.ok()) << profile.error().message;
    EXPECT_EQ(profile->Find(JobNamed("a b.o")), (JobRecord{1536_MiB, false, 9s})) << text;
  }
}

TEST(Profile, ErrorsNameTheLineAndTheCause) {
  const auto error = [](std::string_view text) {
    return Profile::Parse(text, "p").error().message;
  };
  EXPECT_EQ(error("\r\na.o peak=6"), "p:2: '6' has no unit; write 6M or 6G");
  EXPECT_EQ(error("a.o 6G"), "p:1: expected a line like 'a.o peak=1.5G'");
  EXPECT_EQ(error("a.o time=3s"), "p:1: there is no size; add one like peak=1.5G");
  EXPECT_EQ(error("a.o peak=1G time=3m"), "p:1: cannot read time=3m; write it like time=90s");
  EXPECT_EQ(error("# ninja memory profile v2"),
            "p:1: this ninja reads memory profiles of version 1, not 2");
}

// Whether a profile with a line for `written` gives its size to the job `built`.
bool Serves(std::string_view written, std::string_view built) {
  return Profile::Parse(Concat(written, " peak=1G"), "p")->Find(JobNamed(built)).has_value();
}

TEST(Profile, ServesAnotherPythonOrProcessor) {
  const std::vector<std::vector<std::string_view>> families = {
      {"p/k.cpython-311-x86_64-linux-gnu.so.p/a.o", "p/k.cpython-313t-aarch64-linux-musl.so.p/a.o",
       "p/k.cpython-37m-powerpc64le-linux-gnu.so.p/a.o", "p/k.abi3.so.p/a.o", "p/k.abi3t.so.p/a.o",
       "p/k.pypy310-pp73-arm-linux-gnueabihf.so.p/a.o",
       "p/k.graalpy242-311-native-x86_64-linux.so.p/a.o"},
      {"_C.cpython-312-s390x-linux-gnu.so", "_C.cpython-39d-i386-linux-gnu.so", "_C.so"},
      {"build/temp.linux-x86_64-cpython-311/a.o", "build/temp.linux-armv7l-3.8/a.o",
       "build/temp.linux-riscv64-pypy39/a.o"},
      {"build/cp311-cp311-linux_x86_64/a.o", "build/cp314-cp314t-manylinux_2_28_aarch64/a.o"},
      {"target/x86_64-unknown-linux-gnu/release/a", "target/release/a"},
      {"bazel-out/k8-opt/a.o", "bazel-out/aarch64-opt/a.o"},
      {"t.p/_usr_lib_python3.11_numpy_a.c.o", "t.p/_usr_lib_python3.13t_numpy_a.c.o"}};
  for (const auto& family : families) {
    for (const auto& other : families) {
      for (const std::string_view written : family) {
        for (const std::string_view built : other) {
          EXPECT_EQ(Serves(written, built), &family == &other) << written << ' ' << built;
        }
      }
    }
  }
  EXPECT_FALSE(Serves("gemm_sm80.o", "gemm_sm90.o"));
  EXPECT_FALSE(Serves("hdim_64.o", "hdim_128.o"));
  EXPECT_FALSE(Serves("cp1250.o", "cp1252.o"));
}

TEST(Profile, ServesTheSameJobStartedFromAnotherFolder) {
  for (const auto& [one, other] : {std::pair("csrc/a.o", "build/temp.linux-x86_64-3.8/csrc/a.o"),
                                   std::pair("CMakeFiles/t.dir/a.o", "lib/CMakeFiles/t.dir/a.o"),
                                   std::pair("*/a.o", "csrc/a.o")}) {
    EXPECT_TRUE(Serves(one, other) && Serves(other, one)) << one;
  }
  for (const auto& [one, other] : {std::pair("a.o", "lib/a.o"), std::pair("app/a.o", "lib/a.o"),
                                   std::pair("src/a.o", "csrc/a.o"), std::pair("*/a.o", "ba.o")}) {
    EXPECT_FALSE(Serves(one, other) || Serves(other, one)) << one;
  }
}

TEST(Profile, AJobsOwnLineGoesFirst) {
  const Result<Profile> profile = Profile::Parse("k_arm.o peak=1G\nk_x86.o peak=2G", "p");
  EXPECT_EQ(profile->Find(JobNamed("k_arm.o")), JobRecord{1_GiB});
  EXPECT_EQ(profile->Find(JobNamed("k_s390x.o")), JobRecord{2_GiB});
}

TEST(Profile, ExportHidesSmallChanges) {
  const auto exported = [](const JobRecord& record) {
    Profile profile;
    profile.Add(Profile::NameOf(JobNamed("a.o")), record);
    return profile.Format();
  };
  EXPECT_EQ(exported({1001_MiB, false, 41s, 0.52}), exported({1013_MiB, false, 44s, 0.58}));
}

}  // namespace
}  // namespace headroom
