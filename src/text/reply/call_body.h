// Reads what follows <tool_call>, in one syntax.
#pragma once

#include <memory>
#include <string_view>

#include "text/reply/piece.h"
#include "text/reply/toolset.h"

namespace braid {

class CallBody {
 public:
  enum class Status {
    kMore,    // never once the text has ended
    kNoCall,  // it has given no piece, and taken no text
    kWhole,
    kBroken,  // its arguments are no JSON
  };

  virtual ~CallBody() = default;
  // Drops from `text` what it has turned into pieces. The next call starts with what is left.
  virtual Status read(std::string_view& text, Ending ending, Pieces& pieces) = 0;
};

// `tools` outlives it.
std::unique_ptr<CallBody> make_tag_call(const Toolset& tools);
std::unique_ptr<CallBody> make_json_call();

}  // namespace braid
