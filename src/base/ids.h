// Ids that cannot be mixed up with each other or with counts.
#pragma once

#include <cstdint>

namespace braid {

enum class BlockId : std::uint32_t {};     // a block of the arena
enum class SequenceId : std::uint64_t {};  // one choice of one request
enum class TransferId : std::uint64_t {};  // a read or a write of the disk cache

}  // namespace braid
