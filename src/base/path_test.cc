#include "base/path.h"

#include <gtest/gtest.h>

#include <fstream>

#include "base/hash.h"
#include "base/spelling.h"
#include "base/text.h"

namespace headroom {
namespace {

TEST(Path, IsCanonicalisedAsText) {
  for (const auto& [path, expected] :
       std::initializer_list<std::pair<const char*, const char*>>{{"a//b/./c/", "a/b/c"},
                                                                  {"../x/../../y", "../../y"},
                                                                  {"q/..", "."},
                                                                  {"/../z", "/../z"},
                                                                  {"//w", "/w"},
                                                                  {"/", "/"},
                                                                  {"/a/..", "/"},
                                                                  {"../", ".."},
                                                                  {"..//a", "../a"},
                                                                  {".a/..b/...", ".a/..b/..."},
                                                                  {"./", "."},
                                                                  {"", ""}}) {
    EXPECT_EQ(CanonicalPath(path), expected) << path;
  }
}

TEST(Path, IsCanonicalisedWhereverTheFlawLies) {
  for (size_t before = 1; before < 20; ++before) {
    for (size_t after = 1; after < 20; ++after) {
      const std::string head(before, 'h');
      const std::string tail(after, 't');
      EXPECT_EQ(CanonicalPath(Concat(head, "//", tail)), JoinPath(head, tail));
      EXPECT_EQ(CanonicalPath(Concat(head, '/', tail, "/.")), JoinPath(head, tail));
    }
  }
}

TEST(Path, HasAParent) {
  EXPECT_EQ(ParentPath("a/b//c"), "a/b");
  EXPECT_EQ(ParentPath("a"), "");
  EXPECT_EQ(ParentPath("/a"), "");
}

TEST(Path, IsQuotedOnlyWhenItMustBe) {
  EXPECT_EQ(ShellQuoted("a_+-./Z9"), "a_+-./Z9");
  EXPECT_EQ(ShellQuoted("a=b"), "'a=b'");
  EXPECT_EQ(ShellQuoted("it's"), R"('it'\''s')");
}

TEST(SpellChecker, SuggestsTheFirstOfTheNearest) {
  EXPECT_EQ(SpellChecker("clen", {"clone", "clean", "glen"}).Hint(), ", did you mean 'clean'?");
  EXPECT_EQ(SpellChecker("abcd", {"axyz"}).Hint(), ", did you mean 'axyz'?");
  EXPECT_EQ(SpellChecker("abcd", {"wxyz", "abcdefgh"}).Hint(), "");
}

TEST(Hash, MatchesWhatNinjaWrote) {
  std::ifstream vectors(HEADROOM_SOURCE_DIR "/tests/fixtures/hash-vectors.tsv");
  std::string line;
  std::getline(vectors, line);
  int count = 0;
  for (; std::getline(vectors, line); ++count) {
    std::string_view fields = line;
    const std::string_view command = TakeUntil(fields, '\t');
    EXPECT_EQ(LegacyHash(command), ParseInteger<uint64_t>(TakeUntil(fields, '\t'), 16)) << command;
    EXPECT_EQ(Hash(command), ParseInteger<uint64_t>(fields, 16)) << command;
  }
  EXPECT_GT(count, 120);
}

}  // namespace
}  // namespace headroom
