#include "ninja/store/workspace.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>

#include "base/text.h"
#include "ninja/store/snapshot.h"
#include "platform/test_folder.h"

namespace headroom {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// Stands for a full disk: no file may grow beyond `bytes`.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(size_t bytes) {
    ::getrlimit(RLIMIT_FSIZE, &old_);
    const rlimit limit{bytes, old_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &old_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit old_{};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

class WorkspaceTest : public testing::Test {
 protected:
  void SetUp() override { Install("build.ninja", "build.ninja"); }

  void Install(const std::string& fixture, std::string_view name) const {
    folder_.Write(name, TestFolder::Fixture("workspace/" + fixture));
  }

  std::unique_ptr<Workspace> Load(WorkspaceOptions options = {.fast_paths = FastPaths::kOff}) {
    warnings_.clear();
    return *Workspace::Load(folder_.directory(), std::move(options), warnings_);
  }

  static Result<> RecordDeps(Workspace& workspace, std::string_view output,
                             std::string_view header) {
    const NodeId input = workspace.graph().Intern(header);
    return workspace.deps_log().Record(workspace.graph().Intern(output), 5,
                                       std::array{input, input});
  }

  static std::string DepsOf(const Workspace& workspace, std::string_view output) {
    const DepsRecord record =
        workspace.deps_log().Find(workspace.graph().Find(output)).value_or(DepsRecord());
    std::string paths;
    for (const NodeId input : record.inputs) paths += Concat(workspace.graph().Path(input), ' ');
    return paths;
  }

  static bool HashesMatch(const Workspace& workspace) {
    const Graph& graph = workspace.graph();
    const std::span<const LogEntry> entries = workspace.build_log().entries();
    return entries.size() == 3 &&
           std::all_of(entries.begin(), entries.end(), [&](const LogEntry& entry) {
             return entry.command_hash ==
                    graph.CommandHash(graph.Producer(graph.Find(entry.output)));
           });
  }

  TestFolder folder_;
  std::vector<std::string> warnings_;
};

TEST_F(WorkspaceTest, OpensTheLogsOfThisRelease) {
  Install("log-v7", kBuildLogName);
  Install("deps-v4", kDepsLogName);
  const auto workspace = Load();
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_TRUE(HashesMatch(*workspace));
  const JobRecord expected{.peak = 512_MiB, .duration = 1500ms, .mean_share = 0.5, .threads = 4};
  EXPECT_TRUE(workspace->build_log().Find("a.o")->record() == expected);
  EXPECT_FALSE(workspace->build_log().Find("b.o")->record());
  EXPECT_EQ(DepsOf(*workspace, "a.o"), "a.c common.h ");
}

TEST_F(WorkspaceTest, RewritesKeepNotesKnownAndUnknown) {
  Install("log-v7", kBuildLogName);
  ASSERT_TRUE(Load()->Recompact().ok());
  EXPECT_EQ(folder_.Read(kBuildLogName), TestFolder::Fixture("workspace/log-v7"));
  ASSERT_TRUE(Load()->build_log().Restat({}).ok());
  EXPECT_THAT(folder_.Read(kBuildLogName), HasSubstr(" threads=4 future=word\n"));
  EXPECT_EQ(Load()->build_log().Find("a.o")->mtime, 0);
}

TEST_F(WorkspaceTest, ARunWithNoPeakKeepsTheLastOne) {
  const auto workspace = Load();
  BuildLog& log = workspace->build_log();
  const JobRecord record{.peak = 1_MiB, .threads = 2};
  ASSERT_TRUE(log.Record(workspace->graph(), EdgeId{0}, {.record = record}).ok());
  ASSERT_TRUE(log.Record(workspace->graph(), EdgeId{0}, {.end_ms = 9}).ok());
  EXPECT_EQ(Load()->build_log().Find("a.o")->end_ms, 9);
  EXPECT_THAT(folder_.Read(kBuildLogName), EndsWith(" peak=1048576 threads=2\n"));
}

TEST_F(WorkspaceTest, MigratesOldLogsButNotInADryRun) {
  for (const std::string version : {"v5", "v6"}) {
    Install("log-" + version, kBuildLogName);
    EXPECT_TRUE(HashesMatch(*Load({.dry_run = true})));
    BuildLog without_manifest(folder_.directory(), std::string(kBuildLogName));
    ASSERT_TRUE(without_manifest.Load(warnings_).ok() && without_manifest.Restat({}).ok());
    EXPECT_THAT(folder_.Read(kBuildLogName), StartsWith("# ninja log " + version));
    Load();
    EXPECT_THAT(folder_.Read(kBuildLogName), StartsWith("# ninja log v7\n"));
    EXPECT_TRUE(HashesMatch(*Load()));
  }
}

TEST_F(WorkspaceTest, ATornLineDoesNotSwallowTheNext) {
  folder_.Write(kBuildLogName, "# ninja log v7\n1\t2\t3\tb.");
  const auto workspace = Load();
  ASSERT_TRUE(workspace->build_log().Record(workspace->graph(), EdgeId{0}, {}).ok());
  EXPECT_NE(Load()->build_log().Find("a.o"), nullptr);
}

TEST_F(WorkspaceTest, FollowsABuildLogThatANestedNinjaRewrites) {
  const auto outer = Load();
  ASSERT_TRUE(outer->build_log().Record(outer->graph(), EdgeId{0}, {}).ok());
  ASSERT_TRUE(Load()->Recompact().ok());
  ASSERT_TRUE(outer->build_log().Record(outer->graph(), EdgeId{1}, {}).ok());
  EXPECT_EQ(Load()->build_log().entries().size(), 2);
}

TEST_F(WorkspaceTest, ADepsLogCutAnywhereIsRepairedOnce) {
  const std::string whole = TestFolder::Fixture("workspace/deps-v4");
  for (size_t size = 0; size < whole.size(); ++size) {
    folder_.Write(kDepsLogName, whole.substr(0, size));
    ASSERT_TRUE(RecordDeps(*Load(), "b.o", "new.h").ok());
    EXPECT_EQ(DepsOf(*Load(), "b.o"), "new.h new.h ") << size;
    EXPECT_THAT(warnings_, IsEmpty()) << size;
  }
}

TEST_F(WorkspaceTest, FollowsADepsLogThatANestedNinjaChanges) {
  const auto outer = Load();
  ASSERT_TRUE(RecordDeps(*outer, "dead.o", "dead.h").ok());
  ASSERT_TRUE(RecordDeps(*Load(), "b.o", "appended.h").ok());
  ASSERT_TRUE(RecordDeps(*outer, "a.o", "first.h").ok());
  EXPECT_EQ(DepsOf(*Load(), "a.o"), "first.h first.h ");
  const DepsRecord held = outer->deps_log().Find(outer->graph().Find("a.o")).value_or(DepsRecord());

  ASSERT_TRUE(Load()->Recompact().ok());
  ASSERT_TRUE(RecordDeps(*outer, "a.o", "dead.h").ok());
  EXPECT_EQ(DepsOf(*Load(), "a.o"), "dead.h dead.h ");
  EXPECT_EQ(DepsOf(*Load(), "b.o"), "appended.h appended.h ");
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_EQ(outer->graph().Path(held.inputs[0]), "first.h");
}

TEST_F(WorkspaceTest, AFullDiskLeavesTheLogsWhole) {
  Install("log-v7", kBuildLogName);
  Install("deps-v4", kDepsLogName);
  const std::string build_log = folder_.Read(kBuildLogName);
  const std::string deps_log = folder_.Read(kDepsLogName);
  const auto workspace = Load();
  const auto fails_beyond = [](size_t size, const auto& write) {
    const FileSizeLimit limit(size);
    return !write().ok();
  };
  EXPECT_TRUE(fails_beyond(build_log.size() + 5, [&] {
    return workspace->build_log().Record(workspace->graph(), EdgeId{0}, {});
  }));
  EXPECT_TRUE(
      fails_beyond(deps_log.size() + 5, [&] { return RecordDeps(*workspace, "a.o", "new.h"); }));
  EXPECT_TRUE(fails_beyond(20, [&] { return workspace->Recompact(); }));
  EXPECT_EQ(folder_.Read(kBuildLogName), build_log);
  EXPECT_EQ(folder_.Read(kDepsLogName), deps_log);
  ASSERT_TRUE(RecordDeps(*workspace, "b.o", "new.h").ok());
  EXPECT_EQ(DepsOf(*Load(), "b.o"), "new.h new.h ");
}

// If this fails, raise the number in the snapshot's signature and save a new fixture.
TEST_F(WorkspaceTest, TheSnapshotFormatHasNotChangedUnannounced) {
  Load({.fast_paths = FastPaths::kForced});
  const std::string old_bytes = TestFolder::Fixture("workspace/graph-v1");
  const std::string new_bytes = folder_.Read(".ninja_graph");
  const auto tables_of = [](const std::string& bytes) {
    const GraphSnapshot snapshot = DecodeSnapshot(bytes).value_or(GraphSnapshot());
    std::string tables;
    ForEachTable(snapshot.tables, [&](const auto& table) {
      tables.append(reinterpret_cast<const char*>(table.begin()),
                    reinterpret_cast<const char*>(table.end()));
    });
    return tables;
  };
  EXPECT_THAT(tables_of(old_bytes), HasSubstr("a.o"));
  EXPECT_TRUE(tables_of(old_bytes) == tables_of(new_bytes));
}

TEST_F(WorkspaceTest, AnotherReleasesSnapshotIsNotUsed) {
  const auto is_parsed = [this] {
    PhaseTimes times;
    Load({.load_logs = false, .fast_paths = FastPaths::kForced, .times = &times});
    return times.phases.back().name == "manifest parse";
  };
  Load({.fast_paths = FastPaths::kForced});
  EXPECT_FALSE(is_parsed());
  const std::string bytes = folder_.Read(".ninja_graph");
  GraphSnapshot snapshot = DecodeSnapshot(bytes).value_or(GraphSnapshot());
  ++snapshot.key;
  ASSERT_TRUE(SaveSnapshot(folder_.directory(), ".ninja_graph", snapshot).ok());
  EXPECT_TRUE(is_parsed());
}

TEST_F(WorkspaceTest, NoDamageToASnapshotGoesUnnoticed) {
  std::string bytes = TestFolder::Fixture("workspace/graph-v1");
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_FALSE(DecodeSnapshot(std::string_view(bytes).substr(0, i)).has_value()) << i;
    bytes[i] ^= 0x10;
    EXPECT_FALSE(DecodeSnapshot(bytes).has_value()) << i;
    bytes[i] ^= 0x10;
  }
}

}  // namespace
}  // namespace headroom
