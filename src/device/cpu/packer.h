// Turns stored tensors into the panels that the kernels read, a run of them at a time.
#pragma once

#include <span>
#include <vector>

#include "device/cpu/workspace.h"

namespace braid::cpu {

inline int panels_of(const Matrix& matrix) { return divide_up(matrix.outputs, kernels::kPanelOutputs); }
inline int groups_of(const Matrix& matrix) { return divide_up(matrix.inputs, kGroupInputs); }

// The matrices of one entry of a WeightList, and their tensors. It needs neither the list nor the checkpoint to last.
// Packed, the matrices take turns: a panel of each, and then the next. A run is so many turns as one task packs.
class StoredEntry {
 public:
  struct Part {
    Matrix matrix;
    Tensor tensor;
    std::uint64_t offset = 0;  // of its panel in a turn
  };

  StoredEntry(std::span<Matrix* const> entry, const Checkpoint& checkpoint);

  std::span<const Part> parts() const { return parts_; }
  std::uint64_t turn_bytes() const { return turn_bytes_; }
  std::uint64_t size_bytes() const { return turn_bytes_ * turns_; }
  int runs() const { return divide_up(turns_, run_turns_); }
  // In both, `run` may be runs(), for the end.
  int first_turn(int run) const { return std::min(run * run_turns_, turns_); }
  std::uint64_t offset_of(int run) const { return turn_bytes_ * first_turn(run); }
  std::uint64_t bytes_of(int run) const { return offset_of(run + 1) - offset_of(run); }

  // Hints for the system's file cache: to start reading a run's source, and that all of the source is done with.
  void announce(int run) const;
  void dismiss() const;

 private:
  std::vector<Part> parts_;
  std::uint64_t turn_bytes_ = 0;
  int turns_;
  int run_turns_;
};

// One thread's memory for the work. Only a task of a ThreadPool may use it, since rounding depends on its flush mode.
class Packer {
 public:
  explicit Packer(const kernels::RoundingKernels& rounding) : rounding_(rounding) {}

  // `into` holds zeros.
  void pack_vector(const Vector& vector, const Tensor& tensor, bool is_final, float* into);
  void pack_run(const StoredEntry& entry, int run, std::byte* into);

 private:
  void pack_panel(const Matrix& matrix, const Tensor& tensor, int panel, std::byte* into);
  void copy_codes(const Matrix& matrix, const Tensor& tensor, int first, int rows, std::byte* into);
  void round(const Matrix& matrix, int rows, std::byte* into);

  kernels::RoundingKernels rounding_;
  std::vector<std::byte> stored_;
  std::vector<float> values_;
  std::vector<float> padded_;
  RowBlock blocks_[kernels::kPanelOutputs] = {};
};

}  // namespace braid::cpu
