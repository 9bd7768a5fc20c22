// Gemma 4's calls: call:f{a:1,b:[<|"|>text<|"|>]}. Keys are bare, and nothing between two string marks is escaped.
#include <set>

#include "base/json.h"
#include "text/reply/call_body.h"
#include "text/reply/literal.h"

namespace braid {
namespace {

constexpr std::size_t kMaxBareBytes = 1024;  // of a key, or a value that is no string

class BraceCall final : public CallBody {
 public:
  explicit BraceCall(const Toolset& tools) : tools_(tools) {}

  Status read(std::string_view& text, Ending ending, Pieces& pieces) override {
    while (stage_ != Stage::kDone) {
      Lookahead ahead(text);
      const std::optional<Step> step = look(ahead);
      if (ahead.is_starved() && ending == Ending::kNone) return Status::kMore;
      if (!step) {
        const bool is_cut = ahead.is_starved() && (ending == Ending::kCut || stage_ != Stage::kName);
        if (is_cut) text = {};
        return stage_ == Stage::kName && !is_cut ? Status::kNoCall : Status::kBroken;
      }
      text = ahead.rest();
      apply(*step, pieces);
    }
    return Status::kWhole;
  }

 private:
  enum class Stage { kName, kKey, kValue, kString, kAfterValue, kDone };

  // What the text starts with. Nothing changes until it is certain.
  struct Step {
    enum class Kind { kName, kKey, kOpener, kCloser, kComma, kQuote, kCharacters, kWhole } kind;
    std::string text;
  };
  using Kind = Step::Kind;

  std::optional<Step> look(Lookahead& ahead) const {
    if (stage_ == Stage::kString) return look_in_string(ahead);
    ahead.skip_space();
    if (stage_ == Stage::kName) {
      const bool has_prefix = ahead.take(kBraceCalls.marks.prefix);
      const std::optional<std::string_view> name = ahead.take_name('{');
      if (!name || (!has_prefix && !tools_.contains(*name))) return std::nullopt;
      return Step{Kind::kName, std::string(*name)};
    }
    const bool may_close = stage_ != Stage::kValue || closers_.back() == ']';
    if (may_close && (ahead.take({&closers_.back(), 1}) || (closers_.size() == 1 && ahead.sees(kBraceCalls.close))))
      return Step{Kind::kCloser};
    if (stage_ == Stage::kAfterValue) return ahead.take(",") ? std::optional(Step{Kind::kComma}) : std::nullopt;
    return stage_ == Stage::kKey ? look_at_key(ahead) : look_at_value(ahead);
  }

  static std::string_view take_quote(Lookahead& ahead) {
    return ahead.take(kStringMark) ? kStringMark : ahead.take("\"") ? "\"" : ahead.take("'") ? "'" : "";
  }

  static std::optional<Step> look_at_key(Lookahead& ahead) {
    const std::string_view quote = take_quote(ahead);
    const auto key =
        quote.empty() ? ahead.take_before({":", "}", "<"}, kMaxBareBytes) : ahead.take_before({quote}, kMaxBareBytes);
    if (!key || !ahead.take(quote) || !ahead.skip_space().take(":")) return std::nullopt;
    return Step{Kind::kKey, std::string(quote.empty() ? trimmed(*key) : *key)};
  }

  std::optional<Step> look_at_value(Lookahead& ahead) const {
    if (const std::string_view quote = take_quote(ahead); !quote.empty()) return Step{Kind::kQuote, std::string(quote)};
    for (const char* bracket : {"{", "["}) {
      if (closers_.size() + 1 < kMaxJsonDepth && ahead.take(bracket)) return Step{Kind::kOpener, bracket};
    }
    const std::string_view bare =
        trimmed(ahead.take_before({",", "}", "]", "{", "[", "<"}, kMaxBareBytes).value_or(""));
    if (bare.empty()) return std::nullopt;
    return Step{Kind::kWhole, literal_json(bare).value_or('"' + escape_json(bare) + '"')};
  }

  // Within ordinary quotes, which models slip into, a backslash escapes.
  std::optional<Step> look_in_string(Lookahead& ahead) const {
    const std::string stops = quote_ == kStringMark ? "<" : quote_ + '\\';
    if (const std::string_view run = ahead.take_until(stops); !run.empty())
      return Step{Kind::kCharacters, escape_json(run)};
    if (ahead.take(quote_)) return Step{Kind::kWhole, "\""};
    if (ahead.rest().empty()) return std::nullopt;
    return Step{Kind::kCharacters, ahead.take("<") ? "<" : take_escape(ahead, quote_.front())};
  }

  void apply(const Step& step, Pieces& pieces) {
    const bool starts_entry = step.kind == Kind::kKey || (stage_ == Stage::kValue && closers_.back() == ']');
    std::string json = starts_entry && step.kind != Kind::kCloser && !std::exchange(is_empty_, false) ? ", " : "";
    switch (step.kind) {
      case Kind::kName:
        add_piece(pieces, PieceKind::kCall, step.text);
        json += open('{');
        break;
      case Kind::kKey:
        if (closers_.size() == 1) is_repeated_ = !keys_.insert(step.text).second;
        json += '"' + escape_json(step.text) + "\": ";
        stage_ = Stage::kValue;
        break;
      case Kind::kOpener:
        json += open(step.text.front());
        break;
      case Kind::kCloser:
        json += closers_.back();
        closers_.pop_back();
        is_empty_ = false;
        is_repeated_ &= !closers_.empty();
        stage_ = closers_.empty() ? Stage::kDone : Stage::kAfterValue;
        break;
      case Kind::kComma:
        stage_ = closers_.back() == '}' ? Stage::kKey : Stage::kValue;
        break;
      case Kind::kQuote:
        json += '"';
        quote_ = step.text;
        stage_ = Stage::kString;
        break;
      default:
        json += step.text;
        if (step.kind == Kind::kWhole) stage_ = Stage::kAfterValue;
    }
    // Of two values for one parameter, the first counts.
    if (!is_repeated_) add_piece(pieces, PieceKind::kArguments, json);
  }

  char open(char bracket) {
    closers_ += bracket == '{' ? '}' : ']';
    stage_ = bracket == '{' ? Stage::kKey : Stage::kValue;
    is_empty_ = true;
    return bracket;
  }

  const Toolset& tools_;
  Stage stage_ = Stage::kName;
  std::string closers_;  // of the open brackets
  std::string quote_;    // of the open string
  std::set<std::string> keys_;
  bool is_empty_ = true;  // the innermost brackets are
  bool is_repeated_ = false;
};

}  // namespace

std::unique_ptr<CallBody> make_brace_call(const Toolset& tools) { return std::make_unique<BraceCall>(tools); }

}  // namespace braid
