// What the engine gives its sinks.
#pragma once

#include <string>

#include "braid/output.h"
#include "text/reply/piece.h"

namespace braid {

// Its `text` is that of its text pieces.
struct Part : Output {
  Pieces pieces;
  int reasoning_tokens = 0;
  std::string stop_string;  // that ended the choice

  // Adds a later part of the same choice.
  void extend(const Part& part) {
    append(part);
    for (const Piece& piece : part.pieces) add_piece(pieces, piece.kind, piece.text);
    reasoning_tokens += part.reasoning_tokens;
    stop_string += part.stop_string;
  }
};

}  // namespace braid
