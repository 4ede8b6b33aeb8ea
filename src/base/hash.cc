#include "base/hash.h"

#include <bit>
#include <cstring>

namespace headroom {
namespace {

constexpr uint64_t kSeed = 0xBDD89AA982704029;
constexpr uint64_t kKey0 = 0x2D358DCCAA6C78A5;
constexpr uint64_t kKey1 = 0x8BB84B93962EACC9;
constexpr uint64_t kKey2 = 0x4B33A62ED433D4A3;

// The little-endian number in the `size` bytes at `bytes`.
uint64_t Load(const char* bytes, size_t size = 8) {
  uint64_t value = 0;
  std::memcpy(&value, bytes, size);
  return std::endian::native == std::endian::little ? value : __builtin_bswap64(value);
}

struct Product {
  uint64_t low;
  uint64_t high;
};

Product Multiply(uint64_t x, uint64_t y) {
  const __uint128_t product = static_cast<__uint128_t>(x) * y;
  return {static_cast<uint64_t>(product), static_cast<uint64_t>(product >> 64)};
}

uint64_t Mix(uint64_t x, uint64_t y) {
  const Product product = Multiply(x, y);
  return product.low ^ product.high;
}

}  // namespace

uint64_t Hash(std::string_view bytes) {
  const char* const first = bytes.data();
  const size_t size = bytes.size();
  uint64_t state = kSeed ^ Mix(kSeed ^ kKey0, kKey1) ^ size;
  uint64_t u = 0;
  uint64_t v = 0;
  if (size > 16) {
    const char* next = first;
    size_t left = size;
    if (size > 48) {
      uint64_t lane1 = state;
      uint64_t lane2 = state;
      for (; left >= 48; next += 48, left -= 48) {
        state = Mix(Load(next) ^ kKey0, Load(next + 8) ^ state);
        lane1 = Mix(Load(next + 16) ^ kKey1, Load(next + 24) ^ lane1);
        lane2 = Mix(Load(next + 32) ^ kKey2, Load(next + 40) ^ lane2);
      }
      state ^= lane1 ^ lane2;
    }
    if (left > 16) state = Mix(Load(next) ^ kKey2, Load(next + 8) ^ state ^ kKey1);
    if (left > 32) state = Mix(Load(next + 16) ^ kKey2, Load(next + 24) ^ state);
    u = Load(first + size - 16);
    v = Load(first + size - 8);
  } else if (size >= 4) {
    u = Load(first, 4) << 32 | Load(first + size - 4, 4);
    v = size < 8 ? u : Load(first + 4, 4) << 32 | Load(first + size - 8, 4);
  } else if (size > 0) {
    u = Load(first, 1) << 56 | Load(first + size / 2, 1) << 32 | Load(first + size - 1, 1);
  }
  const Product product = Multiply(u ^ kKey1, v ^ state);
  return Mix(product.low ^ kKey0 ^ size, product.high ^ kKey1);
}

uint64_t LegacyHash(std::string_view bytes) {
  constexpr uint64_t kMultiplier = 0xC6A4A7935BD1E995;
  const auto fold = [](uint64_t x) { return x ^ (x >> 47); };
  uint64_t hash = 0xDECAFBADDECAFBAD ^ (bytes.size() * kMultiplier);
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    hash = (hash ^ (fold(Load(bytes.data()) * kMultiplier) * kMultiplier)) * kMultiplier;
  }
  if (!bytes.empty()) hash = (hash ^ Load(bytes.data(), bytes.size())) * kMultiplier;
  return fold(fold(hash) * kMultiplier);
}

uint64_t HashPair(uint64_t first, uint64_t second) { return Mix(first ^ kKey0, second ^ kKey1); }

}  // namespace headroom
