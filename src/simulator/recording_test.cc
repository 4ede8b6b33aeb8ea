#include "simulator/recording.h"

#include <gmock/gmock.h>

#include "base/text.h"

namespace headroom::sim {
namespace {

using testing::ElementsAre;

std::string WithJobs(std::string_view jobs) {
  return Concat(R"({"version": 1, "jobs": [)", jobs, "]}");
}

std::string Complaint(std::string_view json) {
  const Result<Recording> recording = ParseRecording(json);
  return recording.ok() ? "none" : recording.error().message;
}

TEST(Recording, ReadsWhatScriptsWrite) {
  const auto recording = ParseRecording(
      "\xef\xbb\xbf"
      R"({"host": {"a": [true, null, -1e3, "]"]}, "jobs": [
        {"output": "app", "after": ["\u00e9\ud83d\ude00", "\u00e9\ud83d\ude00"], "pool": null,
         "curve": [[2, 9e2]]},
        {"output": "é😀", "outline": "cc \"a\\b\"\n", "after": [], "curve": [[0, 0], [1.5, 0.5]]}
      ], "version": 1.0})"
      "\r\n");
  ASSERT_TRUE(recording.ok()) << recording.error().message;
  EXPECT_THAT(recording->jobs[0].after, ElementsAre(1));
  EXPECT_THAT(recording->jobs[0].curve, ElementsAre(Point{}, Point{2s, 900_MiB}));
  EXPECT_EQ(recording->jobs[1].outline, "cc \"a\\b\"\n");
  EXPECT_EQ(recording->jobs[1].peak(), 512_KiB);
  EXPECT_THAT(InDependencyOrder(*recording), ElementsAre(1, 0));
}

TEST(Recording, ReadsWhatItWrites) {
  const Recording recording{
      .about = "<\"test\">",
      .pools = {{"link", 2}},
      .jobs = {{.output = "k.o",
                .outline = "compile\tkind=nvcc cuda",
                .curve = {{}, {10s, 100_MiB}, {10.25s, 1536_KiB}},
                .cores = 3,
                .input_size = Bytes(1200)},
               {.output = "app", .outline = "", .after = {0}, .curve = {{}}, .pool = "link"}}};
  const auto again = ParseRecording(FormatRecording(recording));
  ASSERT_TRUE(again.ok()) << again.error().message;
  EXPECT_TRUE(*again == recording);
  EXPECT_THAT(Repeated(recording, 2).jobs[3].after, ElementsAre(2));
}

TEST(Recording, SaysWhatIsWrong) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"", "line 1: a recording must be an object"},
      {"{}", "not a recording: it has no \"version\""},
      {R"({"version": 1})", "not a recording: it has no \"jobs\""},
      {R"({"version": 2})", "line 1: this ninja reads only version 1 of recordings"},
      {"{\"version\": 1,\n\"jobs\": [{\"outp", "line 2: the text ends too soon"},
      {WithJobs("") + "x", "line 1: more text follows the end"},
      {"{\"a\": " + std::string(100000, '['), "line 1: values are nested too deeply"},
      {WithJobs(R"({"output": "a\b\c"})"), "line 1: a backslash in a string must be doubled"},
      {WithJobs(R"({"curve": [[0, 0]]})"), "line 1: a job has no \"output\""},
      {WithJobs(R"({"output": "a", "curve": []})"), R"(line 1: job "a" has no "curve")"},
      {WithJobs(R"({"curve": [[1]]})"), "line 1: a point of a curve must be [seconds, MiB]"},
      {WithJobs(R"({"curve": [[1, NaN]]})"), "line 1: a point's MiB must be a number"},
      {WithJobs(R"({"curve": [[1, -1]]})"), "line 1: a point's MiB must be between 0 and 67108864"},
      {WithJobs(R"({"curve": [[1e30, 1]]})"),
       "line 1: a point's seconds must be between 0 and 604800"},
      {WithJobs(R"({"curve": [[2, 1], [1, 1]]})"), "line 1: a curve's seconds must rise"},
      {WithJobs(R"({"output": "a", "curve": [[1, 1]]}, {"output": "a", "curve": [[1, 1]]})"),
       R"(two jobs have the output "a")"},
      {WithJobs(R"({"output": "a", "after": ["b"], "curve": [[1, 1]]})"),
       R"(job "a" comes after "b", which is no job)"},
      {WithJobs(R"({"output": "a", "after": ["b"], "curve": [[1, 1]]},
                   {"output": "b", "after": ["b"], "curve": [[1, 1]]})"),
       R"(job "b" comes after itself, in a cycle)"},
  };
  for (const auto& [json, message] : cases) EXPECT_EQ(Complaint(json), message);
}

}  // namespace
}  // namespace headroom::sim
