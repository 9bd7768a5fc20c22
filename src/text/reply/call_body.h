// Reads one call, in one syntax.
#pragma once

#include <memory>
#include <string_view>

#include "text/reply/call_format.h"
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

// `tools` outlive it.
std::unique_ptr<CallBody> make_tag_call(const Toolset& tools);
// With `only_tools`, an object is a call only if it has arguments and the name of one of those.
std::unique_ptr<CallBody> make_json_call(const Toolset* only_tools);
std::unique_ptr<CallBody> make_named_json_call(const Toolset& tools, const CallFormat& format);
std::unique_ptr<CallBody> make_python_call(const Toolset& tools, const CallFormat& format);
std::unique_ptr<CallBody> make_brace_call(const Toolset& tools);
std::unique_ptr<CallBody> make_pair_call(const Toolset& tools);

}  // namespace braid
