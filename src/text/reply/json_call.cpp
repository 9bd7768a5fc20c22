// Qwen3's calls: one JSON object with the name and the arguments.
#include "base/json.h"
#include "text/reply/argument.h"
#include "text/reply/call_body.h"
#include "text/reply/lookahead.h"

namespace braid {
namespace {

// A call streams once its arguments are so long. Until then it can still turn out to be no call, and become text.
constexpr std::size_t kHeldArgumentBytes = 24;

// Finds the end of a JSON object, and escapes the line breaks that models leave in strings.
class ObjectScanner {
 public:
  enum class Status { kOpen, kClosed, kFailed };

  // Returns how many bytes belong to the object. The first of all is its brace.
  std::size_t scan(std::string_view text, std::string& json) {
    std::size_t at = 0;
    for (; at < text.size() && status_ == Status::kOpen; ++at) {
      const char byte = text[at];
      if (!in_string_ && (byte == '<' || byte == '\\')) {
        status_ = Status::kFailed;
        break;
      }
      if (in_string_ && static_cast<unsigned char>(byte) < ' ') {
        json += escape_json({&byte, 1});
      } else {
        json += byte;
      }
      if (!in_string_ && (byte == '{' || byte == '[')) ++depth_;
      if (!in_string_ && (byte == '}' || byte == ']') && --depth_ == 0) status_ = Status::kClosed;
      if (byte == '"' && !is_escaped_) in_string_ = !in_string_;
      is_escaped_ = byte == '\\' && !is_escaped_;
    }
    return at;
  }

  Status status() const { return status_; }

 private:
  Status status_ = Status::kOpen;
  int depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

class JsonCall final : public CallBody {
 public:
  Status read(std::string_view& text, Ending ending, Pieces& pieces) override {
    if (stage_ == Stage::kHead) {
      if (const std::optional<Status> status = read_head(text, ending, pieces)) return *status;
    }
    if (stage_ == Stage::kUnusual) return read_unusual(text, ending, pieces);
    if (stage_ == Stage::kHeld) {
      if (const std::optional<Status> status = read_held(text, ending, pieces)) return *status;
    }
    if (scanner_.status() == ObjectScanner::Status::kOpen) text.remove_prefix(scanner_.scan(text, json_));
    add_piece(pieces, PieceKind::kArguments, std::string_view(json_).substr(std::exchange(sent_bytes_, json_.size())));
    if (scanner_.status() != ObjectScanner::Status::kClosed) {
      const bool may_go_on = scanner_.status() == ObjectScanner::Status::kOpen && ending == Ending::kNone;
      return may_go_on ? Status::kMore : Status::kBroken;
    }
    Lookahead ahead(text);
    if (ahead.skip_space().take("}")) text = ahead.rest();
    if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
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
    const bool is_named = name && !contains(*name, "\\");
    if (is_named && takes(",") && takes("\"arguments\"") && takes(":") && ahead.skip_space().sees("{")) {
      name_ = *name;
      scanned_bytes_ = text.size() - ahead.rest().size();
      stage_ = Stage::kHeld;
      return std::nullopt;
    }
    if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
    if (ahead.is_starved() && ending == Ending::kCut) {
      if (is_named) add_piece(pieces, PieceKind::kCall, *name);
      text = {};
      return Status::kBroken;
    }
    if (!is_object) return Status::kNoCall;
    stage_ = Stage::kUnusual;
    return std::nullopt;
  }

  std::optional<Status> read_held(std::string_view& text, Ending ending, Pieces& pieces) {
    const std::size_t room = kHeldArgumentBytes - held_bytes_;
    held_bytes_ += scanner_.scan(text.substr(scanned_bytes_ + held_bytes_, room), json_);
    const ObjectScanner::Status status = scanner_.status();
    if (status == ObjectScanner::Status::kFailed) return Status::kNoCall;
    if (status == ObjectScanner::Status::kClosed && !try_parse_json(json_)) return Status::kNoCall;
    if (status == ObjectScanner::Status::kOpen && held_bytes_ < kHeldArgumentBytes && ending == Ending::kNone)
      return Status::kMore;
    add_piece(pieces, PieceKind::kCall, name_);
    text.remove_prefix(scanned_bytes_ + held_bytes_);
    stage_ = Stage::kStreaming;
    return std::nullopt;
  }

  // The name comes last, or the arguments are a string, absent or called `parameters`.
  Status read_unusual(std::string_view& text, Ending ending, Pieces& pieces) {
    scanned_bytes_ += scanner_.scan(text.substr(scanned_bytes_), json_);
    if (scanner_.status() == ObjectScanner::Status::kOpen && ending == Ending::kNone) return Status::kMore;
    const Json call = try_parse_json(json_).value_or(Json());
    const Json *name = find_member(call, "name"), *given = find_member(call, "arguments");
    if (name == nullptr || !name->is_string() || !is_tool_name(name->get<std::string>())) return Status::kNoCall;
    if (given == nullptr) given = find_member(call, "parameters");
    const Json arguments = given == nullptr     ? Json::object()
                           : given->is_string() ? try_parse_json(given->get<std::string>()).value_or(Json())
                                                : *given;
    if (!arguments.is_object()) return Status::kNoCall;
    add_piece(pieces, PieceKind::kCall, name->get<std::string>());
    add_piece(pieces, PieceKind::kArguments, dump_json(arguments));
    text.remove_prefix(scanned_bytes_);
    return Status::kWhole;
  }

  Stage stage_ = Stage::kHead;
  std::string name_;
  std::size_t scanned_bytes_ = 0;  // of the text, while none of it is taken
  std::size_t held_bytes_ = 0;     // of the arguments, after those
  ObjectScanner scanner_;
  std::string json_;
  std::size_t sent_bytes_ = 0;  // of it
};

}  // namespace

std::unique_ptr<CallBody> make_json_call() { return std::make_unique<JsonCall>(); }

}  // namespace braid
