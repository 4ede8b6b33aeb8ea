#pragma once

#include <cstdint>
#include <string_view>

namespace headroom {

// The first version of rapidhash. Build log v7 fixes it for commands, so it never changes and
// may be stored; it is also our hash for tables and checksums.
uint64_t Hash(std::string_view bytes);

// MurmurHash64A, the command hash of build logs v5 and v6.
uint64_t LegacyHash(std::string_view bytes);

// Hashes a pair of numbers.
uint64_t HashPair(uint64_t first, uint64_t second);

}  // namespace headroom
