#pragma once

#include <cstdint>

namespace headroom {

// Typed indexes into flat tables: a node's id cannot index the edges.
enum class NodeId : uint32_t {};
enum class EdgeId : uint32_t {};
enum class PoolId : uint32_t {};

template <class Id>
inline constexpr Id kNone = Id(UINT32_MAX);

template <class Id>
constexpr uint32_t Index(Id id) {
  return static_cast<uint32_t>(id);
}

}  // namespace headroom
