// The kernels that carry a fixed state through a span. It stays in registers or shared memory from the first token to
// the last, so drafts need no copy: they only come after the last time that it is saved.
#pragma once

#include "device/cpu/kernels/state_strips.h"
#include "device/cuda/kernels/common.h"

namespace braid::cuda {

// Does to one piece what StepTables says, with restore(cells, or null), advance(first_row, rows) and save(cells).
template <class Restore, class Advance, class Save>
BRAID_INLINE void carry(const FixedState& state, int piece, const Restore& restore, const Advance& advance,
                        const Save& save) {
  const SpanEntry span = load(state.tables.spans + block_y());
  const PieceEntry place = load(state.pieces + piece);
  const auto cells_in = [&](int first_list) {
    const int list = first_list + static_cast<int>(state.group);
    return as<float>(block_of(state.tables, list, static_cast<int>(place.block)) + place.offset_bytes);
  };
  restore(span.starts_empty != 0 ? nullptr : cells_in(span.first_list));
  int done = 0;
  BRAID_LOOP
  for (int index = 0; index <= span.snapshot_count + 1; ++index) {
    const bool is_last = index > span.snapshot_count;
    const SnapshotEntry stop = index < span.snapshot_count
                                   ? load(state.tables.snapshots + span.first_snapshot + index)
                                   : SnapshotEntry{is_last ? span.token_count : span.certain_count, span.first_list};
    if (stop.rows > done) advance(span.first_row + done, stop.rows - done);
    done = stop.rows;
    if (!is_last) save(cells_in(stop.first_list));
  }
}

// The warps take turns with the tokens. A ring in shared memory has the inputs that they still need.
BRAID_INLINE void run(const Convolve& given) {
  const int channel = block_x() * kLanes + lane(), piece = block_x() * kLanes / given.piece_channels;
  const int first_channel = piece * given.piece_channels, history = given.history();
  const int piece_channels = least(given.piece_channels, given.channels - first_channel);
  const int first_turn = channel < given.channels ? warp() : given.ring_tokens;
  int oldest = 0;  // in the ring
  const auto ring = [&](int age) -> float& {
    return as<float>(shared_memory())[((oldest + age) & (given.ring_tokens - 1)) * kLanes + lane()];
  };
  const auto output_of = [&](int token, int row) {
    if (given.weights == nullptr) return ring(token);
    const auto weight = [&](int tap) { return load(given.weights + tap * given.channels + channel); };
    float sum = ring(token + history) * weight(given.taps - 1);
    for (int tap = given.taps - 2; tap >= 0; --tap)
      sum = fused(ring(token + tap * static_cast<int>(given.dilation)), weight(tap), sum);
    if (given.biases != nullptr) sum += load(given.biases + channel);
    return given.gates.data != nullptr ? sum * load(given.gates.row(row) + channel) : Math::silu(sum);
  };

  const auto restore = [&](const float* cells) {
    for (int tap = first_turn; tap < history; tap += block_warps())
      ring(tap) = cells != nullptr ? load(cells + tap * piece_channels + channel - first_channel) : 0;
  };
  const auto advance = [&](int first_row, int rows) {
    for (const int end = first_row + rows; first_row < end; first_row += rows) {
      rows = least(end - first_row, given.ring_tokens - history);
      sync_block();
      for (int token = first_turn; token < rows; token += block_warps())
        start_copy<sizeof(float)>(&ring(history + token), given.values.row(first_row + token) + channel);
      commit_copies();
      await_copies<0>();
      sync_block();
      for (int token = first_turn; token < rows; token += block_warps())
        store(given.values.row(first_row + token) + channel, output_of(token, first_row + token));
      oldest += rows;
    }
  };
  const auto save = [&](float* cells) {
    for (int tap = first_turn; tap < history; tap += block_warps())
      store(cells + tap * piece_channels + channel - first_channel, ring(tap));
  };
  carry(given.state, piece, restore, advance, save);
}

// One token's inputs for a head, in shared memory. Queries and keys are followed by zeros.
template <bool kByChannel>
struct StagedToken {
  float* queries;

  BRAID_INLINE StagedToken(std::byte* stage, int token)
      : queries(as<float>(stage) + token * token_floats(block_threads(), kByChannel)) {}

  BRAID_INLINE float* keys() const { return queries + kColumnCells; }
  BRAID_INLINE float* values() const { return keys() + kColumnCells; }
  BRAID_INLINE float* others() const { return values() + block_threads(); }
  BRAID_INLINE float& decay() const { return others()[block_threads()]; }
  BRAID_INLINE float& strength() const { return others()[block_threads() + 1]; }
  BRAID_INLINE float* decays() const { return others() + block_threads() + 4; }
  // What makes a prediction: the keys, times any decays of their own.
  BRAID_INLINE float* asking_keys() const { return kByChannel ? decays() + kColumnCells : keys(); }
};

// A thread's cells of one column of a head's state, from `first_cell` on. Those past the key size meet only zeros.
template <bool kByChannel>
class Column {
 public:
  BRAID_INLINE Column(const Recurrence& given, int first_cell)
      : head(block_x() / given.head_blocks),
        index(block_x() % given.head_blocks * block_threads() + thread_index()),
        given_(given),
        first_cell_(first_cell),
        cell_count_(given.key_size - first_cell) {}

  BRAID_INLINE bool exists() const { return index < given_.value_size; }
  BRAID_INLINE float* in(const View& rows, int row) const { return rows.row(row) + head * given_.value_size + index; }
  BRAID_INLINE float interval_of(float projection) const {
    return Activations::softplus(projection + load(given_.biases + head));
  }
  BRAID_INLINE float decay_of(float interval) const { return Math::exp(interval * load(given_.rates + head)); }

  // Calls work(stage, first_row, rows) for each chunk of the span. Each token's decay() or decays() is still its
  // projection. `others` and `strengths` are staged if they are given.
  template <class Work>
  BRAID_INLINE void carry_through(const View& others, const View& strengths, const Work& work) {
    const auto restore = [&](float* state) {
      for_cells(state, [](float& cell, const float* place, bool exists) { cell = exists ? load(place) : 0; });
    };
    const auto advance = [&](int first_row, int rows) {
      const int tokens = given_.chunk_tokens;
      const auto rows_in = [&](int chunk) { return least(tokens, rows - chunk * tokens); };
      const auto fetch_chunk = [&](int chunk, std::byte* stage) {
        for (int token = 0; token < rows_in(chunk); ++token)
          fetch({stage, token}, first_row + chunk * tokens + token, others, strengths);
      };
      pipeline<2>(parts_of(rows, tokens), shared_memory(),
                  tokens * token_floats(block_threads(), kByChannel) * static_cast<int>(sizeof(float)), fetch_chunk,
                  [&](int chunk, std::byte* stage) { work(stage, first_row + chunk * tokens, rows_in(chunk)); });
    };
    const auto save = [&](float* state) {
      for_cells(state, [](float cell, float* place, bool exists) {
        if (exists) store(place, cell);
      });
    };
    carry(given_.state, head, restore, advance, save);
  }

  int head, index;
  float cells[kColumnCells];

 private:
  // No cell exists in a null state.
  template <class Visit>
  BRAID_INLINE void for_cells(float* state, const Visit& visit) {
    const int strip = index / kernels::kStripColumns * kernels::kStripColumns;
    const int stride = opaque(least(kernels::kStripColumns, given_.value_size - strip));
    const int count = opaque(exists() && state != nullptr ? cell_count_ : 0);
    float* const first = state + (count > 0 ? strip * given_.key_size + first_cell_ * stride + index - strip : 0);
    if (stride == kernels::kStripColumns && count >= kColumnCells) {
      BRAID_UNROLL
      for (int i = 0; i < kColumnCells; ++i) visit(cells[i], first + i * kernels::kStripColumns, true);
    } else {
      BRAID_UNROLL
      for (int i = 0; i < kColumnCells; ++i) visit(cells[i], first + i * stride, i < count);
    }
  }

  BRAID_INLINE void fetch(const StagedToken<kByChannel>& token, int row, const View& others,
                          const View& strengths) const {
    constexpr int kBytes = sizeof(float);
    const int first_key = head / given_.served_heads % given_.key_heads * given_.key_size + first_cell_;
    for (int i = thread_index(); i < kColumnCells; i += block_threads()) {
      if (i >= cell_count_) {
        token.queries[i] = token.keys()[i] = 0;
        if constexpr (kByChannel) token.decays()[i] = 0;
        continue;
      }
      start_copy<kBytes>(token.queries + i, given_.queries.row(row) + first_key + i);
      start_copy<kBytes>(token.keys() + i, given_.keys.row(row) + first_key + i);
      if constexpr (kByChannel)
        start_copy<kBytes>(token.decays() + i, given_.intervals.row(row) + head * given_.key_size + i);
    }
    if (exists()) start_copy<kBytes>(token.values() + thread_index(), in(given_.values, row));
    if (exists() && others.data != nullptr) start_copy<kBytes>(token.others() + thread_index(), in(others, row));
    if (thread_index() != 0) return;
    if constexpr (!kByChannel) start_copy<kBytes>(&token.decay(), given_.intervals.row(row) + head);
    if (strengths.data != nullptr) start_copy<kBytes>(&token.strength(), strengths.row(row) + head);
  }

  const Recurrence& given_;
  int first_cell_, cell_count_;
};

// A warp gives a staged query or key this length.
BRAID_INLINE void set_length(float* values, float length) {
  const float factor = length / root(sum_of_squares(kColumnCells, [&](int i) { return values[i]; }) + 1e-6F);
  BRAID_UNROLL
  for (int first = 0; first < kColumnCells; first += kLanes) values[first + lane()] *= factor;
}

// A warp turns a token's projections into decays, once its keys have their length.
BRAID_INLINE void find_channel_decays(const DeltaArguments& given, int head, const StagedToken<true>& token) {
  const float rate = load(given.rates + head);
  BRAID_LOOP
  for (int i = lane(); i < kColumnCells; i += kLanes) {
    const float input = token.decays()[i] + (i < given.key_size ? load(given.biases + head * given.key_size + i) : 0);
    token.decays()[i] =
        Math::exp(given.least_log_decay != 0 ? Math::sigmoid(input * most(rate, -rate)) * given.least_log_decay
                                             : Activations::softplus(input) * rate);
    token.asking_keys()[i] = token.keys()[i] * token.decays()[i];
  }
}

// Each pass over the cells also makes the next token's prediction, so that the two chains run side by side.
template <bool kByChannel>
BRAID_INLINE void advance_delta(float (&cells)[kColumnCells], std::byte* stage, int tokens) {
  float prediction = 0;
  BRAID_UNROLL
  for (int first = 0; first < kColumnCells; first += 4) {
    const Floats4 keys = *as<Floats4>(StagedToken<kByChannel>(stage, 0).asking_keys() + first);
    BRAID_UNROLL
    for (int i = 0; i < 4; ++i) prediction = fused(cells[first + i], keys.at[i], prediction);
  }
  BRAID_LOOP
  for (int index = 0; index < tokens; ++index) {
    const StagedToken<kByChannel> token(stage, index), next(stage, least(index + 1, tokens - 1));
    const float decay = token.decay();
    const float correction = (token.values()[thread_index()] - decay * prediction) * token.strength();
    float output = prediction = 0;
    BRAID_UNROLL
    for (int first = 0; first < kColumnCells; first += 4) {
      const Floats4 queries = *as<Floats4>(token.queries + first), keys = *as<Floats4>(token.keys() + first);
      const Floats4 next_keys = *as<Floats4>(next.asking_keys() + first);
      const Floats4 decays = kByChannel ? *as<Floats4>(token.decays() + first) : Floats4{{decay, decay, decay, decay}};
      BRAID_UNROLL
      for (int i = 0; i < 4; ++i) {
        float& cell = cells[first + i];
        cell = fused(keys.at[i], correction, fused(cell, decays.at[i], kernels::kStateFloor));
        output = fused(cell, queries.at[i], output);
        prediction = fused(cell, next_keys.at[i], prediction);
      }
    }
    token.values()[thread_index()] = output;
  }
}

template <bool kByChannel>
BRAID_INLINE void run(const DeltaRule<kByChannel>& given) {
  using Token = StagedToken<kByChannel>;
  Column<kByChannel> column(given, 0);
  column.carry_through(given.gates, given.strengths, [&](std::byte* stage, int first_row, int tokens) {
    for (int index = warp(); index < tokens; index += block_warps()) {
      set_length(Token(stage, index).queries, given.query_length);
      set_length(Token(stage, index).keys(), 1);
      if constexpr (kByChannel) find_channel_decays(given, column.head, Token(stage, index));
    }
    if (const int index = block_threads() - 1 - thread_index(); index < tokens) {
      const Token token(stage, index);
      token.decay() = kByChannel ? 1 : column.decay_of(column.interval_of(token.decay()));
      token.strength() = Math::sigmoid(token.strength()) * given.strength_gain;
    }
    sync_block();
    if (column.exists()) advance_delta<kByChannel>(column.cells, stage, tokens);
    if (given.gates.data == nullptr) return;
    sync_block();
    for (int index = warp(); index < tokens; index += block_warps()) {
      const Token token(stage, index);
      const float factor = norm_factor(given.norm, given.value_size, [&](int i) { return token.values()[i]; });
      float* const output = given.gates.row(first_row + index) + column.head * given.value_size;
      for (int i = lane(); i < given.value_size; i += kLanes) {
        const float gate = token.others()[i];
        store(output + i, token.values()[i] * factor * load(given.norm.weights + i) *
                              (given.activation == Activation::kSilu ? Math::silu(gate) : Math::sigmoid(gate)));
      }
    }
  });
}

BRAID_INLINE void run(const Scan& given) {
  BRAID_LOOP
  for (int first_cell = 0; first_cell < given.key_size; first_cell += kColumnCells) {
    Column<false> column(given, first_cell);
    const View& outputs = first_cell + kColumnCells < given.key_size ? given.carried : given.values;
    const float skip = load(given.skips + column.head);
    column.carry_through(first_cell > 0 ? given.carried : View{}, {}, [&](std::byte* stage, int first_row, int tokens) {
      if (thread_index() < tokens) {
        const StagedToken<false> token(stage, thread_index());
        const float interval = column.interval_of(token.decay());
        token.strength() = least(given.most_interval, most(given.least_interval, interval));
        token.decay() = column.decay_of(token.strength());
      }
      sync_block();
      BRAID_LOOP
      for (int index = 0; column.exists() && index < tokens; ++index) {
        const StagedToken<false> token(stage, index);
        const float value = token.values()[thread_index()], input = value * token.strength(), decay = token.decay();
        float output = first_cell > 0 ? token.others()[thread_index()] : value * skip;
        BRAID_UNROLL
        for (int first = 0; first < kColumnCells; first += 4) {
          const Floats4 queries = *as<Floats4>(token.queries + first), keys = *as<Floats4>(token.keys() + first);
          BRAID_UNROLL
          for (int i = 0; i < 4; ++i) {
            float& cell = column.cells[first + i];
            cell = fused(cell, decay, fused(input, keys.at[i], kernels::kStateFloor));
            output = fused(cell, queries.at[i], output);
          }
        }
        store(column.in(outputs, first_row + index), output);
      }
    });
  }
}

}  // namespace braid::cuda
