// Finds the items of a list by their hash, at four bytes a slot. The list itself holds the keys.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace braid::tokenizer {

class HashIndex {
 public:
  static constexpr std::uint32_t kAbsent = std::numeric_limits<std::uint32_t>::max();

  explicit HashIndex(std::size_t max_items = 0) : slots_(std::bit_ceil(2 * max_items + 1), kAbsent) {}

  // The item for which `has_key(item)` holds, or kAbsent.
  template <class HasKey>
  std::uint32_t find(std::uint64_t hash, const HasKey& has_key) const {
    return slots_[slot_of(hash, has_key)];
  }

  // Replaces an earlier item with the same key.
  template <class HasKey>
  void insert(std::uint64_t hash, const HasKey& has_key, std::size_t item) {
    slots_[slot_of(hash, has_key)] = static_cast<std::uint32_t>(item);
  }

 private:
  template <class HasKey>
  std::size_t slot_of(std::uint64_t hash, const HasKey& has_key) const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const std::size_t mask = slots_.size() - 1;
    std::size_t slot = ((hash ^ hash >> 29) * kGoldenRatio >> 32) & mask;
    while (slots_[slot] != kAbsent && !has_key(slots_[slot])) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<std::uint32_t> slots_;
};

}  // namespace braid::tokenizer
