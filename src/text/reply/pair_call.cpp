// Ling's calls: a name, and then <arg_key>a</arg_key><arg_value>1</arg_value> for each argument. Nothing is escaped.
#include <set>

#include "text/reply/argument.h"
#include "text/reply/call_body.h"
#include "text/reply/literal.h"
#include "text/reply/schema.h"

namespace braid {
namespace {

class PairCall final : public CallBody {
 public:
  explicit PairCall(const Toolset& tools) : tools_(tools) {}

  Status read(std::string_view& text, Ending ending, Pieces& pieces) override {
    std::optional<Status> status;
    while (!status) {
      status = tool_ == nullptr ? read_name(text, ending, pieces)
               : is_in_value_   ? read_value(text, ending, pieces)
                                : read_key(text, ending, pieces);
    }
    return *status;
  }

 private:
  // Each of these gives nothing if the call goes on.

  std::optional<Status> read_name(std::string_view& text, Ending ending, Pieces& pieces) {
    Lookahead ahead(text);
    std::optional<std::string_view> line = ahead.skip_space().take_before({"\n", "<"}, kMaxToolNameBytes);
    if (!line && ahead.is_starved()) line = ahead.take_until("");
    const std::string_view name = trimmed(line.value_or(""));
    const bool has_key = ahead.skip_space().sees(kKeyOpen), is_closed = ahead.sees(kPairCalls.close);
    if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
    const auto found = tools_.find(name);
    const bool is_declared = found != tools_.end();
    const bool is_call = has_key || (is_declared ? is_closed || ahead.is_starved() : is_closed && !contains(name, " "));
    if (!is_call && ahead.is_starved() && ending == Ending::kCut) {
      text = {};
      return Status::kBroken;
    }
    if (!is_call || !is_tool_name(name)) return Status::kNoCall;
    tool_ = is_declared ? &found->second : &undeclared_;
    add_piece(pieces, PieceKind::kCall, name);
    add_piece(pieces, PieceKind::kArguments, "{");
    text = ahead.rest();
    return std::nullopt;
  }

  std::optional<Status> read_key(std::string_view& text, Ending ending, Pieces& pieces) {
    Lookahead ahead(text);
    const bool has_key = ahead.skip_space().take(kKeyOpen);
    const auto key = has_key ? ahead.take_before({kKeyClose}, kMaxToolNameBytes) : std::nullopt;
    const bool has_value = key && ahead.take(kKeyClose) && ahead.skip_space().take(kValueOpen);
    if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
    if (!has_value && (has_key || (ahead.is_starved() && ending == Ending::kCut))) {
      if (ahead.is_starved()) text = {};
      return Status::kBroken;
    }
    if (!key) {
      add_piece(pieces, PieceKind::kArguments, "}");
      return Status::kWhole;
    }
    const std::string_view name = trimmed(*key);
    is_repeated_ = !keys_.emplace(name).second;
    add_json(pieces, (keys_.size() == 1 ? "\"" : ", \"") + escape_json(name) + "\": ");
    const auto found = tool_->parameter_types.find(name);
    types_ = found == tool_->parameter_types.end() ? kAnyType : found->second;
    is_in_value_ = true;
    text = ahead.rest();
    return std::nullopt;
  }

  // A value may quote its closing tag, which ends it only before a key, or at the end of the call.
  std::optional<Status> read_value(std::string_view& text, Ending ending, Pieces& pieces) {
    extend(text, std::min(text.find('<'), text.size()), pieces);
    Lookahead ahead(text);
    const bool has_closer = ahead.take(kValueClose);
    const std::string_view after = ahead.rest();
    const bool is_end =
        has_closer && (ahead.skip_space().sees(kKeyOpen) || ahead.sees(kPairCalls.close) || ahead.is_starved());
    if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
    if (is_end) {
      add_json(pieces, std::exchange(is_streaming_, false) ? "\"" : argument_json(value_, types_));
      value_.clear();
      is_in_value_ = false;
      text = after;
    } else if (ahead.is_starved()) {
      text = {};
      return Status::kBroken;
    } else {
      extend(text, 1, pieces);
    }
    return std::nullopt;
  }

  // Moves `bytes` from the text to the value.
  void extend(std::string_view& text, std::size_t bytes, Pieces& pieces) {
    value_ += text.substr(0, bytes);
    text.remove_prefix(bytes);
    if (!is_streaming_ && (value_.empty() || !is_surely_string(value_, types_))) return;
    add_json(pieces, (std::exchange(is_streaming_, true) ? "" : "\"") + escape_json(value_));
    value_.clear();
  }

  // Of two values for one key, the first counts.
  void add_json(Pieces& pieces, std::string_view json) const {
    if (!is_repeated_) add_piece(pieces, PieceKind::kArguments, json);
  }

  const Toolset& tools_;
  Tool undeclared_;
  const Tool* tool_ = nullptr;
  std::set<std::string, std::less<>> keys_;
  unsigned types_ = kAnyType;
  std::string value_;  // what has not been sent
  bool is_in_value_ = false;
  bool is_streaming_ = false;
  bool is_repeated_ = false;
};

}  // namespace

std::unique_ptr<CallBody> make_pair_call(const Toolset& tools) { return std::make_unique<PairCall>(tools); }

}  // namespace braid
