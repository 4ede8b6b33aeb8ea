#pragma once

#include <cstdint>

namespace headroom {

// Typed indexes into flat tables: a node's id cannot index the edges.
enum class NodeId : uint32_t {};
enum class EdgeId : uint32_t {};
enum class PoolId : uint32_t {};
enum class RuleId : uint32_t {};

template <class Id>
inline constexpr Id kNone = Id(UINT32_MAX);

template <class Id>
constexpr uint32_t Index(Id id) {
  return static_cast<uint32_t>(id);
}

// The ids below a count, for `for (EdgeId edge : graph.Edges())`.
template <class Id>
class IdRange {
 public:
  struct Iterator {
    uint32_t index;
    Id operator*() const { return Id(index); }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  explicit IdRange(uint32_t count) : count_(count) {}
  Iterator begin() const { return {0}; }
  Iterator end() const { return {count_}; }

 private:
  uint32_t count_;
};

}  // namespace headroom
