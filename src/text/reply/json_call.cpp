// A call whose arguments are JSON: in one object with its name, or after that name.
#include "base/json.h"
#include "text/reply/call_body.h"
#include "text/reply/literal.h"

namespace braid {
namespace {

// A call streams once its arguments are so long. Until then it can still turn out to be no call, and become text.
constexpr std::size_t kHeldArgumentBytes = 24;

class JsonCall final : public CallBody {
 public:
  explicit JsonCall(const Toolset* only_tools) : only_tools_(only_tools) {}
  JsonCall(const Toolset& tools, const CallMarks& marks) : only_tools_(&tools), marks_(marks) {}

  Status read(std::string_view& text, Ending ending, Pieces& pieces) override {
    if (stage_ == Stage::kHead) {
      const auto status = marks_ ? read_marked_head(text, ending, pieces) : read_head(text, ending, pieces);
      if (status) return *status;
    }
    if (stage_ == Stage::kUnusual) return read_unusual(text, ending, pieces);
    if (stage_ == Stage::kHeld) {
      if (const std::optional<Status> status = read_held(text, ending, pieces)) return *status;
    }
    if (scanner_.status() == BracketScanner::Status::kOpen) text.remove_prefix(scanner_.scan(text, json_));
    add_piece(pieces, PieceKind::kArguments, std::string_view(json_).substr(std::exchange(sent_bytes_, json_.size())));
    if (scanner_.status() != BracketScanner::Status::kClosed) {
      const bool may_go_on = scanner_.status() == BracketScanner::Status::kOpen && ending == Ending::kNone;
      return may_go_on ? Status::kMore : Status::kBroken;
    }
    Lookahead ahead(text);
    const bool has_end = take_end(ahead);
    if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
    if (has_end) text = ahead.rest();
    return try_parse_json(json_) ? Status::kWhole : Status::kBroken;
  }

 private:
  enum class Stage { kHead, kUnusual, kHeld, kStreaming };

  // `{"name": "f", "arguments": `, as templates write it.
  std::optional<Status> read_head(std::string_view& text, Ending ending, Pieces& pieces) {
    Lookahead ahead(text);
    const auto takes = [&](std::string_view tag) { return ahead.skip_space().take(tag); };
    const bool is_object = ahead.skip_space().sees("{");
    scanned_bytes_ = text.size() - ahead.rest().size();
    const auto name =
        takes("{") && takes("\"name\"") && takes(":") && takes("\"") ? ahead.take_name('"') : std::nullopt;
    const bool is_named = name && !contains(*name, "\\") && is_allowed(*name);
    const bool has_key = is_named && takes(",") && (takes("\"arguments\"") || takes("\"parameters\"")) && takes(":");
    const std::string_view arguments = ahead.skip_space().rest();
    if (has_key && takes("{") && (takes("\"") || takes("}"))) {
      name_ = *name;
      scanned_bytes_ = text.size() - arguments.size();
      stage_ = Stage::kHeld;
      return std::nullopt;
    }
    if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
    if (ahead.is_starved() && ending == Ending::kCut && (only_tools_ == nullptr || has_key)) {
      if (is_named) add_piece(pieces, PieceKind::kCall, *name);
      text = {};
      return Status::kBroken;
    }
    if (!is_object) return Status::kNoCall;
    stage_ = Stage::kUnusual;
    return std::nullopt;
  }

  // The name between its marks. Models drop those, so a declared name needs none.
  std::optional<Status> read_marked_head(std::string_view& text, Ending ending, Pieces& pieces) {
    constexpr std::size_t kMaxIdBytes = 64;
    const CallMarks marks = marks_.value_or(CallMarks{});
    Lookahead ahead(text);
    ahead.skip_space().take(marks.start);
    ahead.skip_space().take(marks.prefix);
    const std::string_view head =
        ahead.take_before({marks.arguments, "{"}, kMaxToolNameBytes + kMaxIdBytes).value_or("");
    const std::string_view name = trimmed(marks.id.empty() ? head : head.substr(0, head.rfind(marks.id)));
    const bool is_named = is_tool_name(name) && (ahead.take(marks.arguments) || is_allowed(name));
    const std::string_view arguments = ahead.skip_space().rest();
    const bool has_none = is_named && (arguments.empty() || (!marks.end.empty() && ahead.take(marks.end)));
    if (is_named && !has_none && ahead.take("{") && (ahead.skip_space().take("\"") || ahead.take("}"))) {
      name_ = name;
      scanned_bytes_ = text.size() - arguments.size();
      stage_ = Stage::kHeld;
      return std::nullopt;
    }
    const bool is_open = ahead.is_starved() || (is_named && arguments.empty());
    if (is_open && ending == Ending::kNone) return Status::kMore;
    const bool is_cut = is_open && ending == Ending::kCut;
    if (!is_cut && !has_none) return Status::kNoCall;
    if (is_named) add_piece(pieces, PieceKind::kCall, name);
    if (!is_cut) add_piece(pieces, PieceKind::kArguments, "{}");
    text = is_cut ? "" : ahead.rest();
    return is_cut ? Status::kBroken : Status::kWhole;
  }

  // What follows the arguments. Mistral's models give the call an id there.
  bool take_end(Lookahead& ahead) const {
    const auto takes = [&](std::string_view tag) { return ahead.skip_space().take(tag); };
    if (marks_) return !marks_->end.empty() && takes(marks_->end);
    return (!takes(",") || (takes("\"id\"") && takes(":") && takes("\"") && ahead.take_name('"'))) && takes("}");
  }

  std::optional<Status> read_held(std::string_view& text, Ending ending, Pieces& pieces) {
    const std::size_t room = kHeldArgumentBytes - held_bytes_;
    held_bytes_ += scanner_.scan(text.substr(scanned_bytes_ + held_bytes_, room), json_);
    const BracketScanner::Status status = scanner_.status();
    if (status == BracketScanner::Status::kFailed) return Status::kNoCall;
    if (status == BracketScanner::Status::kClosed && !try_parse_json(json_)) return Status::kNoCall;
    if (status == BracketScanner::Status::kOpen && held_bytes_ < kHeldArgumentBytes && ending == Ending::kNone)
      return Status::kMore;
    add_piece(pieces, PieceKind::kCall, name_);
    text.remove_prefix(scanned_bytes_ + held_bytes_);
    stage_ = Stage::kStreaming;
    return std::nullopt;
  }

  // The name comes last, the arguments are a string or absent, or the quotes are Python's, as in Falcon-H1's prompt.
  Status read_unusual(std::string_view& text, Ending ending, Pieces& pieces) {
    scanned_bytes_ += scanner_.scan(text.substr(scanned_bytes_), json_);
    if (scanner_.status() == BracketScanner::Status::kOpen && ending == Ending::kNone) return Status::kMore;
    const Json call = parse_json(literal_json(json_).value_or("null"));
    const Json *name = find_member(call, "name"), *given = find_member(call, "arguments");
    if (name == nullptr || !name->is_string() || !is_tool_name(name->get<std::string>())) return Status::kNoCall;
    if (given == nullptr) given = find_member(call, "parameters");
    const bool may_be_other = given == nullptr || call.contains("description");  // such as a tool's declaration
    if (!is_allowed(name->get<std::string>()) || (may_be_other && only_tools_ != nullptr)) return Status::kNoCall;
    const Json arguments = given == nullptr     ? Json::object()
                           : given->is_string() ? try_parse_json(given->get<std::string>()).value_or(Json())
                                                : *given;
    if (!arguments.is_object()) return Status::kNoCall;
    add_piece(pieces, PieceKind::kCall, name->get<std::string>());
    add_piece(pieces, PieceKind::kArguments, dump_json(arguments));
    text.remove_prefix(scanned_bytes_);
    return Status::kWhole;
  }

  bool is_allowed(std::string_view name) const { return only_tools_ == nullptr || only_tools_->contains(name); }

  const Toolset* only_tools_;
  std::optional<CallMarks> marks_;  // if the name comes before the JSON
  Stage stage_ = Stage::kHead;
  std::string name_;
  std::size_t scanned_bytes_ = 0;  // of the text, while none of it is taken
  std::size_t held_bytes_ = 0;     // of the arguments, after those
  BracketScanner scanner_;
  std::string json_;
  std::size_t sent_bytes_ = 0;  // of it
};

}  // namespace

std::unique_ptr<CallBody> make_json_call(const Toolset* only_tools) { return std::make_unique<JsonCall>(only_tools); }

std::unique_ptr<CallBody> make_named_json_call(const Toolset& tools, const CallFormat& format) {
  return std::make_unique<JsonCall>(tools, format.marks);
}

}  // namespace braid
