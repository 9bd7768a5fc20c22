// Copies of a segment's tiles, for when the cache does not hold what the kernel is to read.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "device/cpu/attention_result.h"

namespace braid::cpu {

// `Element` has the size of the cache's. `room` holds a segment's keys and as many values.
template <class Element>
class TileCopies {
 public:
  TileCopies(float* room, int head_size) : room_(reinterpret_cast<std::byte*>(room)), size_(head_size) {}

  // Makes the segment's values a copy of its keys.
  void make_values(kernels::AttentionSegment& segment) const {
    for (int tile = 0; tile < kSegmentTiles; ++tile) {
      if (segment.key_tiles[tile] == nullptr) continue;
      const auto* const keys = static_cast<const Element*>(segment.key_tiles[tile]);
      Element* const values = own_tile(tile);
      for (int slot = 0; slot < kTileTokens; ++slot) {
#pragma GCC unroll 8
        for (int i = 0; i < size_; ++i) values[slot * size_ + i] = keys[i * kTileTokens + slot];
      }
      segment.value_tiles[tile] = values;
    }
  }

  // Makes it a segment of only those of its tokens, which ascend.
  void keep(std::span<const int> tokens, kernels::AttentionSegment& segment) const {
    constexpr int kRun = 4;  // the usual group, whose keys move in one piece for each dimension
    for (int done = 0, count = static_cast<int>(tokens.size()); done < count;) {
      const int token = tokens[done];
      const bool is_run = done + kRun <= count && tokens[done + kRun - 1] == token + kRun - 1 &&
                          std::max(token % kTileTokens, done % kTileTokens) + kRun <= kTileTokens;
      is_run ? copy<kRun>(segment, token, done) : copy<1>(segment, token, done);
      done += is_run ? kRun : 1;
    }
    for (int tile = 0; tile < kSegmentTiles; ++tile) {
      segment.key_tiles[tile] = own_tile(tile);
      segment.value_tiles[tile] = own_tile(kSegmentTiles + tile);
    }
  }

 private:
  Element* own_tile(std::size_t index) const { return reinterpret_cast<Element*>(room_) + index * kTileTokens * size_; }

  template <int kTokens>
  void copy(const kernels::AttentionSegment& segment, int from, int to) const {
    const int size = size_;
    const auto* const keys = static_cast<const Element*>(segment.key_tiles[from / kTileTokens]) + from % kTileTokens;
    Element* const own_keys = own_tile(to / kTileTokens) + to % kTileTokens;
#pragma GCC unroll 8
    for (int i = 0; i < size; ++i)
      std::memcpy(own_keys + i * kTileTokens, keys + i * kTileTokens, kTokens * sizeof(Element));
    std::copy_n(static_cast<const Element*>(segment.value_tiles[from / kTileTokens]) + from % kTileTokens * size,
                kTokens * size, own_tile(kSegmentTiles + to / kTileTokens) + to % kTileTokens * size);
  }

  std::byte* room_;
  int size_;
};

}  // namespace braid::cpu
