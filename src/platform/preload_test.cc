#include "platform/preload.h"

#include <gmock/gmock.h>

#include "platform/test_folder.h"

namespace headroom {
namespace {

TEST(Preload, TheLibraryIsPutInTheFirstFolderThatWillDo) {
  const TestFolder home;
  const std::string open = home.path() + "/open";
  ::mkdir(open.c_str(), 0);
  ::chmod(open.c_str(), 0777);
  std::vector<std::string> folders = {home.path() + "/a b", open};
  EXPECT_EQ(InstallPreload(preload::hook, folders).error().message,
            folders[0] + " cannot be named in LD_PRELOAD, " + open + " is not this user's alone");

  folders.push_back(home.path() + "/cache/lib");
  const std::string path = *InstallPreload(preload::hook, folders);
  EXPECT_THAT(path, testing::StartsWith(folders[2]));
  EXPECT_THAT(home.Read(path), testing::StartsWith("\177ELF"));

  home.Write(path, "cut short by a crash");
  EXPECT_EQ(*InstallPreload(preload::hook, folders), path);
  EXPECT_EQ(home.Read(path), preload::hook);
}

TEST(Preload, AHomeThatDoesNotExistIsNotMade) {
  const TestFolder folder;
  const std::string home = folder.path() + "/home";
  EXPECT_FALSE(InstallPreload(preload::hook, {home + "/.cache/ninja-headroom/lib"}).ok());
  EXPECT_EQ(::mkdir(home.c_str(), 0700), 0);
  EXPECT_TRUE(InstallPreload(preload::hook, {home + "/.cache/ninja-headroom/lib"}).ok());
}

TEST(Preload, TheUsersOwnSettingsComeFirstAndWin) {
  EXPECT_THAT(PreloadVariables("/ours.so", "theirs.so", "detect_leaks=0"),
              testing::ElementsAre("LD_PRELOAD=theirs.so:/ours.so",
                                   "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"));
}

}  // namespace
}  // namespace headroom
