// A hash of every prefix of a sequence, at one multiplication a token. It only ever suggests: tokens decide.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "braid/options.h"

namespace braid {

// The names of the disk cache's files depend on these.
constexpr std::uint64_t extend_hash(std::uint64_t hash, TokenId token) {
  hash = (hash + static_cast<std::uint32_t>(token) + 1) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

constexpr std::uint64_t extend_hash(std::uint64_t hash, std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) hash = extend_hash(hash, token);
  return hash;
}

constexpr std::uint64_t start_hash(std::string_view salt) {
  std::uint64_t hash = salt.size();
  for (const char byte : salt) hash = extend_hash(hash, -1 - static_cast<unsigned char>(byte));
  return hash;
}

}  // namespace braid
