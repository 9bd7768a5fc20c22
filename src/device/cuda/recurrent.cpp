// The operations that carry a fixed state through a step.
#include <algorithm>

#include "device/cuda/cuda_device.h"

namespace braid::cuda {
namespace {

// The most tokens that pass through shared memory together. The result does not depend on them.
constexpr int kConvolutionTokens = 120, kChunkTokens = 16;

// What a DeltaRuleRun and a ScanRun have in common.
template <class Run>
Recurrence recurrence_of(const Run& run, const FixedState& state, int heads, int key_heads, bool heads_cycle) {
  return {.state = state,
          .queries = view_of(run.queries),
          .keys = view_of(run.keys),
          .values = view_of(run.values),
          .intervals = view_of(run.intervals),
          .rates = on_card(run.decay.rates),
          .biases = on_card(run.decay.biases),
          .key_size = run.keys.width / key_heads,
          .value_size = run.values.width / heads,
          .key_heads = key_heads,
          .served_heads = heads_cycle ? 1 : heads / key_heads};
}

}  // namespace

FixedState CudaDevice::fixed_state(const StatePlace& state) {
  std::vector<PieceEntry> pieces(state.pieces.size());
  std::ranges::transform(state.pieces, pieces.begin(), [](const PiecePlace& piece) {
    return PieceEntry{piece.block, static_cast<std::int64_t>(piece.offset_bytes)};
  });
  return {tables(), stream_.put(pieces), state.group};
}

int CudaDevice::longest_span() const {
  int tokens = 1;
  for (const Span& span : step_.spans) tokens = std::max(tokens, span.token_count);
  return tokens;
}

void CudaDevice::launch_convolution(Operation operation, Convolve given) {
  const int tokens = std::min(longest_span(), kConvolutionTokens);
  given.ring_tokens = static_cast<int>(std::bit_ceil<unsigned>(given.history() + tokens));
  stream_.launch(operation, given, {divide_up(given.channels, kLanes), static_cast<int>(step_.spans.size())},
                 std::min(tokens * kLanes, Convolve::kThreads), sizeof(float) * kLanes * given.ring_tokens);
}

void CudaDevice::convolve(const ConvolutionRun& run) {
  launch_convolution(Operation::kConvolution, {{},
                                               fixed_state(run.state),
                                               view_of(run.values),
                                               view_of(run.gates),
                                               on_card(run.weights),
                                               on_card(run.biases),
                                               run.values.width,
                                               kPieceChannels,
                                               static_cast<int>(run.weights.shape.back()),
                                               0,
                                               run.dilation});
}

void CudaDevice::shift(Rows rows, const StatePlace& state) {
  launch_convolution(Operation::kOther, {.state = fixed_state(state),
                                         .values = view_of(rows),
                                         .channels = rows.width,
                                         .piece_channels = rows.width,
                                         .taps = 2,
                                         .dilation = 1});
}

template <class Arguments>
void CudaDevice::launch_recurrence(Operation operation, Arguments given, int heads) {
  const int threads = threads_for(given.value_size, Arguments::kThreads);
  const int token_bytes = 2 * sizeof(float) * token_floats(threads, std::is_same_v<Arguments, DeltaRule<true>>);
  given.chunk_tokens = std::min({longest_span(), kChunkTokens, card_.shared_bytes / token_bytes});
  given.head_blocks = divide_up(given.value_size, threads);
  stream_.launch(operation, given, {heads * given.head_blocks, static_cast<int>(step_.spans.size())}, threads,
                 given.chunk_tokens * token_bytes);
}

void CudaDevice::delta_rule(const DeltaRuleRun& run) {
  const int heads = run.strengths.width;
  const Recurrence recurrence = recurrence_of(run, fixed_state(run.state), heads, run.key_heads, run.heads_cycle);
  if (recurrence.key_size > kColumnCells || recurrence.value_size > DeltaArguments::kThreads) {
    fail(ErrorKind::kInvalidArgument,
         "a recurrent head has {} keys and {} values, and a GPU takes at most {} and {}; use --device cpu",
         recurrence.key_size, recurrence.value_size, kColumnCells, DeltaArguments::kThreads);
  }
  const float query_length = 1 / std::sqrt(static_cast<float>(recurrence.key_size));
  const DeltaArguments given{recurrence,         {},           view_of(run.strengths), view_of(run.gates),
                             norm_of(&run.norm), query_length, run.strength_gain,      run.least_log_decay,
                             run.activation};
  run.decays_by_channel ? launch_recurrence(Operation::kDeltaRule, DeltaRule<true>{given}, heads)
                        : launch_recurrence(Operation::kDeltaRule, DeltaRule<false>{given}, heads);
}

void CudaDevice::scan(const ScanRun& run) {
  const Scratch::Scope scope(scratch());
  const Recurrence recurrence = recurrence_of(run, fixed_state(run.state), run.intervals.width, run.groups, false);
  const Rows carried = recurrence.key_size > kColumnCells ? take_rows(run.values.count, run.values.width) : Rows();
  launch_recurrence(
      Operation::kScan,
      Scan{recurrence, {}, view_of(carried), on_card(run.skips), run.interval_range.first, run.interval_range.second},
      run.intervals.width);
}

}  // namespace braid::cuda
