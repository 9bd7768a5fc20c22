// Calls as Python writes them: f(a=1, b='x'). LFM2's templates put quotes around a string and escape nothing, so a
// quote ends a string only where the right thing follows it.
#include <set>
#include <utility>

#include "text/reply/call_body.h"
#include "text/reply/call_format.h"
#include "text/reply/literal.h"
#include "text/reply/loose_tags.h"

namespace braid {
namespace {

// A call streams once one of its strings is so long. Until then it can still turn out to be no call, and become text.
constexpr std::size_t kHeldStringBytes = 48;

// A name and the `end` after it. One that is declared may have any characters.
template <class Declared>
std::optional<std::string_view> take_name(Lookahead& ahead, const Declared& declared, std::string_view end) {
  const std::string_view start = ahead.skip_space().rest();
  if (const std::string_view word = ahead.take_word(); !word.empty() && ahead.skip_space().take(end)) return word;
  for (const auto& entry : declared) {
    ahead.rewind(start);
    if (ahead.take(entry.first) && ahead.take(end)) return entry.first;
  }
  ahead.rewind(start);
  return std::nullopt;
}

class PythonCall final : public CallBody {
 public:
  PythonCall(const Toolset& tools, const CallFormat& format) : tools_(tools), format_(format) {}

  Status read(std::string_view& text, Ending ending, Pieces& pieces) override {
    ending_ = ending;
    Step step = Step::kTaken;
    while (step == Step::kTaken && stage_ != Stage::kDone) {
      Lookahead ahead(text.substr(read_bytes_));
      step = take_step(ahead);
      if (step == Step::kTaken) read_bytes_ = text.size() - ahead.rest().size();
    }
    const bool is_whole = stage_ == Stage::kDone, is_cut = step == Step::kStarved && ending == Ending::kCut;
    const bool may_go_on = step == Step::kStarved && ending == Ending::kNone;
    if (!is_whole && !is_cut && !is_streaming_) return may_go_on ? Status::kMore : Status::kNoCall;
    if (!name_.empty()) add_piece(pieces, PieceKind::kCall, std::exchange(name_, {}));
    add_piece(pieces, PieceKind::kArguments, std::exchange(json_, {}));
    text.remove_prefix(is_cut ? text.size() : std::exchange(read_bytes_, 0));
    return is_whole ? Status::kWhole : may_go_on ? Status::kMore : Status::kBroken;
  }

 private:
  enum class Stage { kName, kKey, kValue, kString, kBrackets, kDone };
  enum class Step { kTaken, kStarved, kFailed };

  Step take_step(Lookahead& ahead) {
    switch (stage_) {
      case Stage::kName:
        return take_call_name(ahead);
      case Stage::kKey:
        return take_key(ahead);
      case Stage::kValue:
        return take_value(ahead);
      case Stage::kString:
        return take_string(ahead);
      default:
        return take_brackets(ahead);
    }
  }

  bool is_unsure(const Lookahead& ahead) const { return ahead.is_starved() && ending_ != Ending::kFinished; }

  Step take_call_name(Lookahead& ahead) {
    const std::optional<std::string_view> name = take_name(ahead, tools_, "(");
    if (is_unsure(ahead)) return Step::kStarved;
    if (!name) return Step::kFailed;
    if (const auto found = tools_.find(*name); found != tools_.end()) tool_ = &found->second;
    name_ = *name;
    json_ = "{";
    stage_ = Stage::kKey;
    return Step::kTaken;
  }

  Step take_key(Lookahead& ahead) {
    const bool may_have_key = keys_.empty() || ahead.skip_space().take(",");
    const bool is_end = ahead.skip_space().take(")");
    const auto key = may_have_key && !is_end ? take_name(ahead, tool_->parameter_types, "=") : std::nullopt;
    if (is_unsure(ahead)) return Step::kStarved;
    if (!is_end && !key) return Step::kFailed;
    is_repeated_ = key && !keys_.emplace(*key).second;
    add_json(key ? (keys_.size() == 1 ? "\"" : ", \"") + escape_json(*key) + "\": " : "}");
    stage_ = key ? Stage::kValue : Stage::kDone;
    return Step::kTaken;
  }

  Step take_value(Lookahead& ahead) {
    ahead.skip_space();
    for (const std::string_view quote : {R"(""")", "'''", "\"", "'"}) {
      const bool is_string = ahead.take(quote);
      if (is_unsure(ahead)) return Step::kStarved;
      if (!is_string) continue;
      string_ = {.quote = quote};
      add_json("\"");
      stage_ = Stage::kString;
      return Step::kTaken;
    }
    if (ahead.sees("[") || ahead.sees("{") || ahead.sees("(")) {
      brackets_ = {};
      stage_ = Stage::kBrackets;
      return Step::kTaken;
    }
    const std::string_view word = ahead.take_word();
    return is_unsure(ahead) ? Step::kStarved : add_literal(word);
  }

  // The text stays until the value is whole, so that none is lost if it is no literal.
  Step take_brackets(Lookahead& ahead) {
    auto& [scanner, value, bytes] = brackets_;
    bytes += scanner.scan(ahead.rest().substr(bytes), value);
    if (scanner.status() == BracketScanner::Status::kOpen) return Step::kStarved;
    ahead.rewind(ahead.rest().substr(bytes));
    return add_literal(value);
  }

  Step add_literal(std::string_view text) {
    const std::optional<std::string> json = literal_json(text);
    if (!json) return Step::kFailed;
    add_json(*json);
    stage_ = Stage::kKey;
    return Step::kTaken;
  }

  // A run of plain bytes, an escape, or a quote.
  Step take_string(Lookahead& ahead) {
    const char mark = string_.quote.front();
    const std::string_view start = ahead.rest();
    if (start.empty()) return Step::kStarved;
    std::string json;
    if (start.front() == '\\') {
      json = sees_last_backslash(ahead) && ahead.take("\\") ? "\\\\" : take_escape(ahead, mark);
    } else if (start.front() != mark) {
      json = escape_json(ahead.take_until(std::string{mark, '\\'}));
    } else {
      const bool is_end = ahead.take(string_.quote) && sees_end_of_value(ahead);
      if (is_unsure(ahead)) return Step::kStarved;
      ahead.rewind(start.substr(is_end ? string_.quote.size() : 1));
      json = is_end ? "\"" : escape_json({&mark, 1});
      string_.has_bare_quote = string_.quote.size() == 1;
      if (is_end) stage_ = Stage::kKey;
    }
    if (start.front() == '\\' && is_unsure(ahead)) return Step::kStarved;
    add_json(json);
    note_opener(start.substr(0, start.size() - ahead.rest().size()));
    string_.bytes += start.size() - ahead.rest().size();
    is_streaming_ |= string_.bytes > kHeldStringBytes;
    return Step::kTaken;
  }

  void note_opener(std::string_view more) {
    std::string& tail = string_.tail.append(more);
    string_.quotes_opener |= contains(tail, format_.open);
    tail.erase(0, tail.size() - partial_tag_bytes(tail, format_.open));
  }

  // As in a path that ends with one: the quote after it ends the last call.
  bool sees_last_backslash(Lookahead& ahead) const {
    const std::string_view start = ahead.rest();
    const bool is_last = !tool_->is_strict && ahead.take("\\") && ahead.take(string_.quote) && ahead.take(")]") &&
                         ahead.take(format_.close);
    ahead.rewind(start);
    return is_last;
  }

  // Correct Python is read as Python reads it. A string that has shown a bare quote may well be code, so it takes more
  // to end it: a name must be a declared one, and a list must be closed by the tag.
  bool sees_end_of_value(Lookahead& ahead) const {
    const bool is_wary = string_.has_bare_quote && !tool_->is_strict;
    const bool has_comma = ahead.skip_space().take(",");
    if (!ahead.skip_space().take(")")) {
      const auto key = has_comma ? take_name(ahead, tool_->parameter_types, "=") : std::nullopt;
      const bool is_declared = key && (tool_->parameter_types.empty() || tool_->parameter_types.contains(*key));
      return key && (!is_wary || (is_declared && !keys_.contains(*key)));
    }
    if (ahead.skip_space().take(",") && !ahead.skip_space().sees("]")) {
      const std::optional<std::string_view> name = take_name(ahead, tools_, "(");
      return !is_wary || (name && tools_.contains(*name));
    }
    if (const auto name = format_.has_brackets() ? std::nullopt : take_name(ahead, tools_, "("))
      return !is_wary || tools_.contains(*name);
    if (ahead.take("]") && !is_wary) return true;
    if (ahead.skip_space().take(format_.close)) {
      // The tag may close a call that the string quotes.
      if (!is_wary || !string_.quotes_opener) return true;
      return ahead.skip_space().sees(format_.open) || ahead.rest().empty();
    }
    skip_wrappers(ahead);
    return ahead.skip_space().rest().empty();
  }

  // Of two values for one key, the first counts.
  void add_json(std::string_view json) {
    if (!is_repeated_) json_ += json;
  }

  struct OpenString {
    std::string_view quote;
    std::size_t bytes = 0;
    bool has_bare_quote = false;
    bool quotes_opener = false;
    std::string tail;  // which may be the start of one
  };
  struct OpenBrackets {
    BracketScanner scanner;
    std::string value;
    std::size_t bytes = 0;  // of the text
  };

  const Toolset& tools_;
  CallFormat format_;
  Tool undeclared_;
  const Tool* tool_ = &undeclared_;
  Ending ending_ = Ending::kNone;
  Stage stage_ = Stage::kName;
  std::size_t read_bytes_ = 0;  // of the text, that are not yet dropped from it
  std::string name_, json_;     // what has not been sent
  std::set<std::string, std::less<>> keys_;
  OpenString string_;
  OpenBrackets brackets_;
  bool is_streaming_ = false;
  bool is_repeated_ = false;
};

}  // namespace

std::unique_ptr<CallBody> make_python_call(const Toolset& tools, const CallFormat& format) {
  return std::make_unique<PythonCall>(tools, format);
}

}  // namespace braid
