#include "platform/directory.h"

#include <algorithm>
#include <vector>

#include "platform/parallel.h"
#include "platform/test_folder.h"

namespace headroom {
namespace {

TEST(Directory, ReadsEverySizeWithANulAfterIt) {
  const TestFolder folder;
  for (const size_t size : {0, 1, 4096, (1 << 20) - 1, 1 << 20}) {
    const std::string text(size, 'x');
    folder.Write("file", text);
    const std::optional<FileContents> contents = *MapStored(folder.directory().fd(), "file", 1_GiB);
    EXPECT_TRUE(folder.Read("file") == text) << size;
    ASSERT_TRUE(
        WriteAll(folder.directory().OpenFile("file", OpenFor::kAppending)->get(), "later").ok());
    EXPECT_TRUE(contents->text() == text) << size;
    EXPECT_EQ(*(contents->text().data() + size), '\0') << size;
  }
}

TEST(Directory, TellsMissingFromBrokenAndFromTheEpoch) {
  const TestFolder folder;
  const Directory& directory = folder.directory();
  folder.Write("file", "");
  folder.SetMtime("file", 0);
  EXPECT_EQ(*directory.Mtime("file"), 1);
  EXPECT_EQ(*directory.Mtime("none"), 0);
  EXPECT_EQ(*directory.Mtime("file/below"), 0);
  EXPECT_FALSE(directory.Mtime(std::string(5000, 'x')).ok());
  EXPECT_FALSE(directory.Read("none")->has_value());
  EXPECT_EQ(directory.Read(".").error().message, ErrnoText(EISDIR));
}

TEST(Directory, MakesAndRemoves) {
  const TestFolder folder;
  const Directory& directory = folder.directory();
  ASSERT_TRUE(directory.MakeDirectories("a/b//c").ok());
  EXPECT_EQ(directory.Remove("a").error().message, "remove(a): " + ErrnoText(ENOTEMPTY));
  EXPECT_TRUE(*directory.Remove("a/b/c"));
  EXPECT_FALSE(*directory.Remove("a/b/c"));
  folder.Write("file", "");
  EXPECT_EQ(directory.MakeDirectories("file/d").error().message,
            "mkdir(file/d): " + ErrnoText(ENOTDIR));
}

TEST(Directory, AFailedReplacementLeavesNothingBehind) {
  const TestFolder folder;
  ASSERT_TRUE(folder.directory().MakeDirectories("in/the-way").ok());
  EXPECT_FALSE(folder.directory().Replace("in", "text").ok());
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Directory, CopiedAndDetachedContentsOutliveTheFiles) {
  const TestFolder folder;
  const std::string text(1 << 20, 'x');
  folder.Write("file", text);
  const Result<FileContents> copied = folder.directory().ReadExisting("file");
  std::optional<FileContents> mapped = *MapStored(folder.directory().fd(), "file", 1_GiB);
  const std::string_view view = mapped->text();
  mapped->Detach();
  folder.Write("file", "");
  EXPECT_TRUE(copied->text() == text);
  EXPECT_TRUE(view == text);
}

TEST(Directory, FindsFreeSpaceAtTheNearestAncestor) {
  const TestFolder folder;
  const double expected = static_cast<double>(std::filesystem::space(folder.path()).available);
  for (const std::string& path : {std::string(), std::string("no/such"), folder.path() + "/no"}) {
    EXPECT_NEAR(*folder.directory().FreeSpace(path) / Bytes(1), expected, expected / 4) << path;
  }
  EXPECT_EQ(*folder.directory().FreeSpace("/proc/no/such"), Bytes::Unlimited());
}

TEST(Directory, RemovesATreeButNotWhatItsLinksLeadTo) {
  const TestFolder folder;
  const Directory& directory = folder.directory();
  ASSERT_TRUE(directory.MakeDirectories("tree/deep").ok());
  ASSERT_TRUE(directory.MakeDirectories("outside").ok());
  folder.Write("outside/file", "kept");
  std::filesystem::create_symlink("../../outside", folder.path() + "/tree/deep/link");
  std::filesystem::permissions(folder.path() + "/tree/deep", std::filesystem::perms(0500));
  EXPECT_TRUE(*directory.RemoveTree("tree", 0));
  EXPECT_FALSE(directory.StatName("tree"));
  EXPECT_EQ(folder.Read("outside/file"), "kept");
}

TEST(Directory, TemporaryNamesDoNotRepeat) { EXPECT_NE(RandomName(), RandomName()); }

TEST(ParallelFor, CoversEachIndexOnce) {
  for (const FastPaths mode : {FastPaths::kOff, FastPaths::kAuto, FastPaths::kForced}) {
    for (const size_t count : {0, 1, 7, 1000}) {
      std::vector<int> visits(count);
      ParallelFor(mode, count, 16, [&](size_t first, size_t last) {
        for (size_t i = first; i < last; ++i) ++visits[i];
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

}  // namespace
}  // namespace headroom
