#include "toolchain/operands.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace headroom {
namespace {

Operands OperandsOf(std::string_view line) {
  return ReadOperands(Split(line, " "), [](std::string_view path) {
    if (path == "fifo") return PathKind::kStream;
    return IsListed(path, "a.c a.d a.h a.o b.o lib.rs") ? PathKind::kFile : PathKind::kOther;
  });
}

TEST(Operands, AreTheSameWhetherOrNotTheOutputsExist) {
  const Operands operands = OperandsOf("-include a.h -MD -MT a.o -MF a.d -o a.o -c a.c");
  EXPECT_EQ(operands.input, "a.c");
  EXPECT_EQ(operands.output, "a.o");
  EXPECT_EQ(operands.name, "a.o");
  EXPECT_FALSE(operands.streams || operands.in_place);
}

TEST(Operands, NameAJobThatNamesNoOutput) {
  EXPECT_EQ(OperandsOf("--crate-name serde lib.rs --out-dir deps").name, "serde");
  EXPECT_EQ(OperandsOf("-c a.c").name, "a.c");
  EXPECT_EQ(OperandsOf("-c a.c -o /dev/null").output, "");
  EXPECT_EQ(OperandsOf("--version").name, "");
}

TEST(Operands, ShowWhatCannotBeDoneTwice) {
  for (const char* line : {"-x c - -o a.o", "-c /dev/stdin", "-include /dev/fd/63 a.c", "-c fifo",
                           "-S a.c -o -", "a.o -Wl,-Map=/dev/stdout"}) {
    EXPECT_TRUE(OperandsOf(line).streams) << line;
  }
  EXPECT_TRUE(OperandsOf("-r a.o b.o -o a.o").in_place);
  EXPECT_FALSE(OperandsOf("-shared -soname a.o b.o -o a.o").in_place);
}

}  // namespace
}  // namespace headroom
