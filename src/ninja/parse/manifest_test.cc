// What stock Ninja cannot judge for us. tests/compat compares the rest of the language with it.

#include "ninja/parse/manifest.h"

#include <gmock/gmock.h>

#include <map>

#include "base/text.h"
#include "ninja/graph/graph.h"
#include "ninja/parse/depfile.h"
#include "ninja/parse/dyndep.h"
#include "ninja/parse/show_includes.h"

namespace headroom {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

Result<GraphTables> ParseFiles(const std::string& text,
                               std::map<std::string, std::string> files = {}) {
  files["build.ninja"] = text;
  const auto read = [&](const std::string& path, const auto& parse) -> Result<> {
    parse(files.at(path));
    return {};
  };
  std::vector<std::string> warnings;
  return ParseManifest("build.ninja", read, {}, warnings);
}

std::string ManifestError(const std::string& text, std::map<std::string, std::string> files = {}) {
  const Result<GraphTables> tables = ParseFiles(text, std::move(files));
  return tables.ok() ? "no error" : tables.error().message;
}

std::string Repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST(Manifest, APoolMayHaveMemoryWithOrWithoutADepth) {
  const Graph graph(
      *ParseFiles("size = 6\npool a\n memory = $size GB \npool b\n depth = 2\n memory = 50%\n"
                  "pool c\n depth = 3\nbuild x: phony\n pool = b\n"));
  EXPECT_EQ(graph.GetPool(PoolId{2}).depth, 0);
  EXPECT_EQ(graph.GetPool(PoolId{2}).memory, Quota{6_GiB});
  const Pool pool = graph.GetPool(graph.PoolOf(EdgeId{0}));
  EXPECT_EQ(pool.name, "b");
  EXPECT_EQ(pool.depth, 2);
  EXPECT_EQ(pool.memory, (Quota{.share = 0.5}));
  EXPECT_EQ(graph.GetPool(PoolId{4}).memory, std::nullopt);
}

TEST(Manifest, ABadPoolSizeIsPointedAt) {
  const std::string error = ManifestError("pool a\n memory = lots\n");
  EXPECT_THAT(error, StartsWith("build.ninja:2: invalid pool memory: "));
  EXPECT_THAT(error, HasSubstr("\n memory = lots\n              ^ near here"));
}

TEST(Manifest, MemoryVariablesAreOrdinaryOnes) {
  const Graph graph(
      *ParseFiles("rule r\n command = x\nninja_memory = 1G\nbuild a: r\nbuild b: r\n ninja_memory "
                  "= 2G\nsubninja sub\n",
                  {{"sub", "ninja_no_restart = 1\nbuild c: r\n"}}));
  EXPECT_EQ(*graph.Evaluate(EdgeId{0}, Key::kMemory), "1G");
  EXPECT_EQ(*graph.Evaluate(EdgeId{1}, Key::kMemory), "2G");
  EXPECT_EQ(*graph.Evaluate(EdgeId{2}, Key::kMemory), "1G");
  EXPECT_EQ(*graph.Evaluate(EdgeId{1}, Key::kNoRestart), "");
  EXPECT_EQ(*graph.Evaluate(EdgeId{2}, Key::kNoRestart), "1");
}

TEST(Manifest, KeepsNinjasQuirks) {
  const Graph graph(
      *ParseFiles("description = file\nrspfile = file\nrule r\n command = x\n description = rule\n"
                  "build bare: r\nbuild bound: r\n x = 1\nbuild p: phony a || p b |@ v\n"));
  EXPECT_EQ(*graph.Evaluate(EdgeId{0}, Key::kDescription), "file");
  EXPECT_EQ(*graph.Evaluate(EdgeId{1}, Key::kDescription), "rule");
  EXPECT_EQ(*graph.Evaluate(EdgeId{1}, Key::kRspfile), "");
  EXPECT_THAT(graph.LinksOf(EdgeId{2}).OrderOnlyInputs(),
              ElementsAre(graph.Find("a"), graph.Find("b")));
  EXPECT_THAT(graph.Validations(EdgeId{2}), ElementsAre(graph.Find("v")));
}

TEST(ManifestLimits, AFileThatIncludesItself) {
  EXPECT_THAT(ManifestError("\nsubninja build.ninja\n"),
              StartsWith("build.ninja:2: files are nested more than 100 deep; does 'build.ninja'"));
}

TEST(ManifestLimits, IncludesThatDouble) {
  std::map<std::string, std::string> files = {{"40", ""}};
  for (int i = 0; i < 40; ++i) files[Concat(i)] = Repeated(Concat("include ", i + 1, '\n'), 2);
  EXPECT_THAT(ManifestError("include 0\n", files),
              HasSubstr(": more than 1000000 files are included"));
}

TEST(ManifestLimits, AVariableThatDoubles) {
  EXPECT_THAT(ManifestError("x = a\n" + Repeated("x = $x$x\n", 40)),
              StartsWith("build.ninja:28: value expands to more than 64 MiB"));
}

TEST(ManifestLimits, RuleKeysThatMultiply) {
  const std::string rule = Concat("rule r\n command = ", Repeated("$description", 200),
                                  "\n description = ", Repeated("$msvc_deps_prefix", 200),
                                  "\n msvc_deps_prefix = ", Repeated("$x", 200), "\nbuild a: r\n");
  EXPECT_EQ(Graph(*ParseFiles(rule)).CheckExpandable(EdgeId{0}).error().message,
            "'command' of rule 'r' expands to more than 1000000 variables for 'a'");
  EXPECT_EQ(Graph(*ParseFiles(Concat(rule, "x = ", std::string(999, 'x'), '\n')))
                .CheckExpandable(EdgeId{0})
                .error()
                .message,
            "'command' of rule 'r' expands to more than 64 MiB for 'a'");
}

TEST(Dyndep, ReportsALexingErrorThatNinjaSwallows) {
  Graph graph(*ParseFiles("build a: phony dd\n dyndep = dd\n"));
  EXPECT_THAT(ParseDyndep("dd", "ninja_dyndep_version = 1\nbuild a |", graph).error().message,
              StartsWith("dd:2: unexpected EOF"));
}

TEST(Depfile, UnescapesAndMergesLines) {
  const Result<Depfile> depfile =
      ParseDepfile("o p: a\\ b c\\\\ d$$ \\\r\n e\\#f c:\\x g\\:h a\\ b\no: i;j\na\\ b:\n");
  EXPECT_THAT(depfile->targets, ElementsAre("o", "p"));
  EXPECT_THAT(depfile->prerequisites,
              ElementsAre("a b", "c\\\\", "d$", "e#f", "c:\\x", "g:h", "i", "j"));
  EXPECT_EQ(ParseDepfile("a:b").error().message, "expected ':' in depfile");
  EXPECT_EQ(ParseDepfile("a: b\nb: c").error().message, "inputs may not also have inputs");
}

TEST(ShowIncludes, SplitsHeadersFromMessages) {
  const ShowIncludes result = FilterShowIncludes(
      "A.CPP\r\nInc:  ./z.h\rInc: a.h\nInc: z.h\nInc: C:/Program Files/x.h\nInc:\nb.cc", "Inc:");
  EXPECT_THAT(result.includes, ElementsAre("a.h", "z.h"));
  EXPECT_EQ(result.output, "Inc:\nb.cc\n");
}

}  // namespace
}  // namespace headroom
