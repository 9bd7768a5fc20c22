// Weights into the panels that the matrix kernels read, and a row back out. Nothing here chooses how to round.
#pragma once

#include "checkpoint/tensor_types.h"
#include "device/cpu/kernels/matmul/matmul.h"

namespace braid::kernels {

InputForm input_form(WeightFormat format);
std::size_t panel_bytes(WeightFormat format, int groups);

// Each makes something the weights of one output of a panel of `groups` groups, whose bytes were zero.
void pack_floats(WeightFormat format, const float* row, int groups, int output, void* panel);
void pack_block(WeightFormat format, const RowBlock& row, int index, int groups, int output, void* panel);

// Writes every byte of a panel in a quantised type's own format, from up to 32 rows as they are stored. `row_factors`
// is null, or has a factor for each row of NVFP4.
void pack_stored(const TensorType& type, const std::byte* stored, int rows, int inputs, const float* row_factors,
                 void* panel);

void unpack_block(WeightFormat format, const void* panel, int index, int groups, int output, RowBlock& row);
void unpack_row(WeightFormat format, const void* panel, int groups, int output, float* row);

}  // namespace braid::kernels
