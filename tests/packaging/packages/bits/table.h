// The number of set bits in each integer, as a table that the preprocessor writes out. Compiling a
// part of it takes g++ about 300 MiB.
#pragma once

#define BITS_2(n) n, n + 1, n + 1, n + 2
#define BITS_4(n) BITS_2(n), BITS_2(n + 1), BITS_2(n + 1), BITS_2(n + 2)
#define BITS_6(n) BITS_4(n), BITS_4(n + 1), BITS_4(n + 1), BITS_4(n + 2)
#define BITS_8(n) BITS_6(n), BITS_6(n + 1), BITS_6(n + 1), BITS_6(n + 2)
#define BITS_10(n) BITS_8(n), BITS_8(n + 1), BITS_8(n + 1), BITS_8(n + 2)
#define BITS_12(n) BITS_10(n), BITS_10(n + 1), BITS_10(n + 1), BITS_10(n + 2)
#define BITS_14(n) BITS_12(n), BITS_12(n + 1), BITS_12(n + 1), BITS_12(n + 2)
#define BITS_16(n) BITS_14(n), BITS_14(n + 1), BITS_14(n + 1), BITS_14(n + 2)
#define BITS_17(n) BITS_16(n), BITS_16(n + 1)

constexpr unsigned long kPartSize = 1 << 17;

extern const unsigned char kPart0[kPartSize];
extern const unsigned char kPart1[kPartSize];
extern const unsigned char kPart2[kPartSize];
