#include "ninja/store/journal.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

namespace headroom {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class JournalTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(path_); }

  Journal Open() const { return {directory_, "journal"}; }
  bool FileExists() const { return *directory_.Mtime("journal") != 0; }
  void Touch(std::string_view name) const { ASSERT_TRUE(directory_.Write(name, "").ok()); }

  std::vector<std::string> Abandoned() const {
    const Journal journal = Open();
    std::vector<std::string> outputs;
    for (const auto& [output, note] : journal.abandoned()) outputs.push_back(output);
    return outputs;
  }

  std::string path_ = testing::TempDir() + "journal-XXXXXX";
  Directory directory_ = *Directory::Open(mkdtemp(path_.data()));
};

TEST_F(JournalTest, OpensVersion1) {
  const auto fixture = directory_.Read(HEADROOM_SOURCE_DIR "/tests/fixtures/journal-v1");
  ASSERT_TRUE(directory_.Write("journal", (*fixture)->text()).ok());
  EXPECT_THAT(Abandoned(), ElementsAre("app", "gone.o", "obj/half written.o"));
  EXPECT_EQ(Open().abandoned().find("gone.o")->second.start, 1798190000131456789);
}

TEST_F(JournalTest, NotesCountOnlyOnceTheirRunIsOver) {
  std::array<int, 2> release{};
  ASSERT_EQ(pipe2(release.data(), O_CLOEXEC), 0);
  const Fd reader(release[0]);
  Fd writer(release[1]);
  const pid_t run = fork();
  ASSERT_GE(run, 0);
  if (run == 0) {
    writer = Fd();
    Journal journal = Open();
    if (!journal.Note("a", 1).ok() || !journal.Note("b", 2).ok()) _exit(1);
    journal.StrikeOut("a");
    // A child that has yet to exec holds the run's descriptors, and here outlives it.
    if (char byte = 0; fork() == 0) _exit(static_cast<int>(read(reader.get(), &byte, 1)));
    raise(SIGSTOP);
    _exit(0);
  }
  waitpid(run, nullptr, WUNTRACED);
  EXPECT_THAT(Abandoned(), IsEmpty());
  Open().Close();
  EXPECT_TRUE(FileExists());

  kill(run, SIGKILL);
  waitpid(run, nullptr, 0);
  EXPECT_THAT(Abandoned(), ElementsAre("b"));
}

TEST_F(JournalTest, OnlySuccessSettlesAnAbandonedNote) {
  Touch("a");
  ASSERT_TRUE(Open().Note("a", 1).ok());
  for (const bool succeeds : {false, true}) {
    EXPECT_THAT(Abandoned(), ElementsAre("a"));
    Journal journal = Open();
    ASSERT_TRUE(journal.Note("a", 2).ok());
    journal.StrikeOut("a");
    if (succeeds) journal.StrikeOutAbandoned("a");
    journal.Close();
  }
  EXPECT_FALSE(FileExists());
}

TEST_F(JournalTest, ForgetsOutputsThatDoNotExist) {
  Touch("there");
  Journal journal = Open();
  ASSERT_TRUE(journal.Note("there", 1).ok());
  ASSERT_TRUE(journal.Note("missing", 1).ok());
  journal.Close();
  EXPECT_THAT(Abandoned(), ElementsAre("there"));
}

TEST_F(JournalTest, ATornLineDoesNotSwallowTheNextRunsNotes) {
  ASSERT_TRUE(directory_.Write("journal", "# ninja journal v1\n+12 34").ok());
  ASSERT_TRUE(Open().Note("a", 1).ok());
  EXPECT_THAT(Abandoned(), ElementsAre("a"));
}

}  // namespace
}  // namespace headroom
