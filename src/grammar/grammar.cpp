#include "grammar/grammar.h"

#include <xgrammar/xgrammar.h>

#include <stdexcept>

#include "base/error.h"
#include "base/log.h"

// XGrammar calls these in place of writing to standard error. Its messages quote schemas, which are the user's.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& message) {
  braid::log(braid::LogLevel::kDebug, "XGrammar: {}", braid::printable(message, 200));
}

}  // namespace xgrammar

namespace braid {

GrammarCursor::GrammarCursor(const Grammar& grammar)
    : matcher_(std::make_unique<xgrammar::GrammarMatcher>(*grammar.compiled)),
      vocab_size_(grammar.vocab_size),
      mask_(xgrammar::GetBitmaskSize(vocab_size_)) {}

GrammarCursor::~GrammarCursor() = default;

bool GrammarCursor::accept(TokenId token) { return matcher_->AcceptToken(token); }
bool GrammarCursor::accept_text(const std::string& text) { return matcher_->AcceptString(text); }
void GrammarCursor::restart() { matcher_->Reset(); }
bool GrammarCursor::may_end() const { return matcher_->IsCompleted(); }
bool GrammarCursor::has_ended() const { return matcher_->IsTerminated(); }

std::span<std::uint32_t> GrammarCursor::mask() {
  auto words = static_cast<std::int64_t>(mask_.size());
  DLTensor tensor{
      .data = mask_.data(), .device = {kDLCPU, 0}, .ndim = 1, .dtype = xgrammar::GetBitmaskDLType(), .shape = &words};
  matcher_->FillNextTokenBitmask(&tensor);
  if (const int last_bits = vocab_size_ % 32; last_bits > 0) mask_.back() &= (1U << last_bits) - 1;
  return mask_;
}

}  // namespace braid
