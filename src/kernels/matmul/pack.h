// Weights into the panels that the matrix kernels read, and a row back out.
#pragma once

#include <cstddef>

#include "kernels/matmul/matmul.h"

namespace braid::kernels {

std::size_t panel_bytes(WeightFormat format, int groups);

// Makes `row`, which has `groups` whole groups of inputs, the weights of one of the panel's outputs.
void pack_row(WeightFormat format, const float* row, int groups, int output, void* panel);
void unpack_row(WeightFormat format, const void* panel, int groups, int output, float* row);

}  // namespace braid::kernels
