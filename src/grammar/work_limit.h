// Bounds XGrammar's time. cmake/XGrammar.cmake has it report the states, edges and rules that it makes or visits.
#pragma once

namespace braid {

inline constexpr double kMaxCompileSeconds = 60, kMaxTokenSeconds = 0.25;

// This thread's next calls of XGrammar throw once they have taken so much processor time.
void limit_work(double seconds);

}  // namespace braid
