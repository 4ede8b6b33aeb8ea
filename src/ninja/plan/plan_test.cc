// What the scheduler needs of a plan beyond Ninja's own behaviour, which tests/compat compares.

#include "ninja/plan/plan.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "ninja/plan/targets.h"
#include "platform/test_folder.h"

namespace headroom {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class PlanTest : public testing::TestWithParam<FastPaths> {
 protected:
  void Load(std::string_view statements) {
    folder_.Write("build.ninja",
                  Concat("rule r\n command = x\npool two\n depth = 2\n", statements));
    std::vector<std::string> warnings;
    workspace_ = *Workspace::Load(folder_.directory(), {.fast_paths = GetParam()}, warnings);
    plan_ = std::make_unique<Plan>(*workspace_, /*explain=*/true);
  }

  void MakeEverythingUpToDate() {
    for (const EdgeId edge : graph().Edges()) {
      const std::string output(graph().Path(graph().Outputs(edge).front()));
      folder_.Write(output, "");
      folder_.SetMtime(output, 100);
      ASSERT_TRUE(workspace_->build_log().Record(graph(), edge, {.mtime = 100'000'000'000}).ok());
    }
  }

  void Scan() { ASSERT_TRUE(plan_->Scan(*FindTargets(*workspace_, {})).ok()); }

  PlanChange Build(std::string_view output, bool unchanged = false) {
    const EdgeId edge = EdgeOf(output);
    plan_->Take(edge);
    return *plan_->Finish(edge, graph().Outputs(edge).first(unchanged ? 1 : 0));
  }

  template <class Edges>
  std::string Names(const Edges& edges) const {
    std::string names;
    for (const EdgeId edge : edges) names += graph().Path(graph().Outputs(edge).front());
    return names;
  }

  const Graph& graph() const { return workspace_->graph(); }
  EdgeId EdgeOf(std::string_view output) const { return graph().Producer(graph().Find(output)); }
  std::string Ready() const { return Names(plan_->ready()); }

  TestFolder folder_;
  std::unique_ptr<Workspace> workspace_;
  std::unique_ptr<Plan> plan_;
};

INSTANTIATE_TEST_SUITE_P(FastPaths, PlanTest, testing::Values(FastPaths::kOff, FastPaths::kForced));

TEST_P(PlanTest, AnyReadyEdgeCanBeTakenAndPutBack) {
  Load(
      "build a: r\n pool = two\nbuild b: r\n pool = two\nbuild c: r\n pool = two\n"
      "build d: r\nbuild e: r c\n");
  Scan();
  EXPECT_EQ(Ready(), "cad");
  plan_->Take(EdgeOf("a"));
  EXPECT_EQ(Ready(), "cd");
  plan_->PutBack(EdgeOf("a"));
  EXPECT_EQ(Ready(), "cad");
  plan_->Take(EdgeOf("c"));
  plan_->Fail(EdgeOf("c"));
  EXPECT_EQ(Ready(), "abd");
  for (const char* output : {"d", "b", "a"}) Build(output);
  EXPECT_EQ(Ready(), "");
  EXPECT_TRUE(plan_->HasWork());
}

TEST_P(PlanTest, ListsWhatIsLeftInOrder) {
  Load("build d: r c\nbuild c: r || b\nbuild b: r a\nbuild a: r\n");
  MakeEverythingUpToDate();
  plan_->ForceDirty(EdgeOf("a"), "");
  Scan();
  EXPECT_EQ(Names(plan_->Unfinished()), "abcd");
  EXPECT_EQ(Names(plan_->Dependents(EdgeOf("b"))), "c");
  EXPECT_TRUE(plan_->WillRunCommand(EdgeOf("b")));
  EXPECT_FALSE(plan_->WillRunCommand(EdgeOf("c")));
  Build("a");
  EXPECT_EQ(Names(plan_->Unfinished()), "bcd");
  Build("b");
  EXPECT_THAT(plan_->Unfinished(), IsEmpty());
  EXPECT_FALSE(plan_->HasWork());
}

TEST_P(PlanTest, RestatDropsNeitherAForcedEdgeNorItsDependents) {
  Load(
      "restat = 1\ngenerator = 1\nbuild a: r in\nbuild b: r a\nbuild c: r b\nbuild d: r c\nbuild "
      "e: r a\n");
  MakeEverythingUpToDate();
  folder_.Write("in", "");
  plan_->ForceDirty(EdgeOf("b"), "b was left unfinished");
  Scan();
  EXPECT_EQ(plan_->command_count(), 5);
  EXPECT_EQ(Names(Build("a", /*unchanged=*/true).dropped), "e");
  EXPECT_EQ(Names(Build("b", /*unchanged=*/true).dropped), "");
  EXPECT_EQ(Names(Build("c", /*unchanged=*/true).dropped), "d");
  EXPECT_EQ(plan_->command_count(), 3);
  EXPECT_FALSE(plan_->HasWork());
}

TEST_P(PlanTest, AForcedEdgeSaysWhyAndRunsOnlyIfNeeded) {
  Load("build a: r\nbuild b: r\ndefault a\n");
  MakeEverythingUpToDate();
  plan_->ForceDirty(EdgeOf("a"), "because");
  plan_->ForceDirty(EdgeOf("b"), "because");
  Scan();
  EXPECT_EQ(Ready(), "a");
  EXPECT_THAT(plan_->Explanations(EdgeOf("a")), ElementsAre("because"));
}

TEST_P(PlanTest, ADyndepFileBringsInEdgesThatRankLast) {
  Load("build n: r\nbuild d: r\nbuild u: r || d\n dyndep = d\nbuild z: r\ndefault u z\n");
  Scan();
  folder_.Write("d", "ninja_dyndep_version = 1\nbuild u: dyndep | n\n");
  EXPECT_EQ(Names(Build("d").added), "n");
  EXPECT_EQ(Ready(), "zn");
  EXPECT_EQ(Names(plan_->Dependents(EdgeOf("n"))), "u");
}

TEST_P(PlanTest, NothingRecursesOnTheDepthOfTheGraph) {
  constexpr int kDepth = 200'000;
  std::string chain = "build 0: r\n restat = 1\n";
  for (int i = 1; i < kDepth; ++i) chain += Concat("build ", i, ": phony ", i - 1, '\n');
  Load(chain);
  Scan();
  EXPECT_EQ(plan_->Unfinished().size(), kDepth);
  Build("0", /*unchanged=*/true);
  EXPECT_THAT(plan_->Unfinished(), IsEmpty());
}

}  // namespace
}  // namespace headroom
