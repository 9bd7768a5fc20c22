#include "checkpoint/views.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>

#include "base/error.h"

namespace braid {
namespace {

using RowBytes = std::vector<std::byte>;
using ReadRows = std::function<void(std::int64_t first, std::int64_t count, std::span<std::byte> into)>;

class RowSource final : public ByteSource {
 public:
  RowSource(std::uint64_t row_bytes, ReadRows read_rows) : row_bytes_(row_bytes), read_rows_(std::move(read_rows)) {}

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    BRAID_CHECK(offset % row_bytes_ == 0 && into.size() % row_bytes_ == 0);
    read_rows_(static_cast<std::int64_t>(offset / row_bytes_), static_cast<std::int64_t>(into.size() / row_bytes_),
               into);
  }

 private:
  std::uint64_t row_bytes_;
  ReadRows read_rows_;
};

void check_readable(const Tensor& tensor) {
  if (tensor.type == nullptr) tensor.refuse(fmt::format("has the type {}, which is not supported", tensor.type_name));
  if (tensor.shape.empty() || element_count(tensor.shape) == 0) tensor.refuse("is empty");
  if (tensor.type->name == kFloat8Name && !tensor.factors.values) tensor.refuse("is FP8, but has no scales");
}

Tensor made_from(const Tensor& origin, const TensorType* type, Shape shape, ReadRows read_rows) {
  Tensor made{.name = origin.name, .type_name = std::string(type->name), .type = type, .file = origin.file};
  made.source =
      std::make_shared<const RowSource>(type->bytes_of(element_count(shape) / shape[0]), std::move(read_rows));
  made.shape = std::move(shape);
  made.rotation = origin.rotation;
  return made;
}

Tensor as_floats(const Tensor& tensor) {
  return made_from(tensor, find_tensor_type("F32"), tensor.shape,
                   [tensor](std::int64_t first, std::int64_t count, std::span<std::byte> into) {
                     RowBytes stored;
                     std::vector<float> values;
                     tensor.read_floats(first, count, stored, values);
                     std::ranges::copy(std::as_bytes(std::span(values)), into.begin());
                   });
}

bool says_all_in_its_bytes(const Tensor& tensor) {
  return !tensor.factors.values && tensor.gain == 1 && tensor.addend == 0;
}

// Several threads read a few rows each, so the first makes them all.
class Transposition {
 public:
  explicit Transposition(Tensor matrix) : matrix_(std::move(matrix)) {}

  void read(std::int64_t first, std::int64_t count, std::span<std::byte> into) {
    const std::scoped_lock lock(mutex_);
    if (rows_left_ <= 0) matrix_.type->block_bytes == sizeof(float) ? turn<sizeof(float)>() : turn<sizeof(Half)>();
    std::copy_n(turned_.data() + matrix_.type->bytes_of(first * matrix_.shape[0]), into.size(), into.data());
    rows_left_ -= count;
    if (rows_left_ <= 0) turned_ = RowBytes();
  }

 private:
  template <std::size_t kBytes>
  void turn() {
    constexpr std::int64_t kBandRows = 32;
    const std::int64_t rows = matrix_.shape[0], columns = matrix_.shape[1];
    turned_.resize(rows * columns * kBytes);
    RowBytes band;
    for (std::int64_t first = 0; first < rows; first += kBandRows) {
      const std::int64_t count = std::min(kBandRows, rows - first);
      matrix_.read_rows(first, count, band);
      for (std::int64_t column = 0; column < columns; ++column) {
        for (std::int64_t row = 0; row < count; ++row)
          std::memcpy(&turned_[(column * rows + first + row) * kBytes], &band[(row * columns + column) * kBytes],
                      kBytes);
      }
    }
    rows_left_ = columns;
  }

  Tensor matrix_;
  std::mutex mutex_;
  RowBytes turned_;
  std::int64_t rows_left_ = 0;
};

}  // namespace

Tensor every_other_row(const Tensor& tensor, int first) {
  check_readable(tensor);
  if (tensor.shape[0] % 2 != 0) tensor.refuse("must have an even number of rows");
  const bool keeps_type = says_all_in_its_bytes(tensor) && (tensor.shape.size() > 1 || !tensor.type->is_quantized());
  const Tensor whole = keeps_type ? tensor : as_floats(tensor);
  Shape shape = whole.shape;
  shape[0] /= 2;
  return made_from(whole, whole.type, shape,
                   [whole, first](std::int64_t first_pair, std::int64_t count, std::span<std::byte> into) {
                     RowBytes pairs;
                     whole.read_rows(2 * first_pair, 2 * count, pairs);
                     const std::size_t bytes = into.size() / std::max<std::int64_t>(count, 1);
                     for (std::int64_t row = 0; row < count; ++row)
                       std::copy_n(&pairs[(2 * row + first) * bytes], bytes, &into[row * bytes]);
                   });
}

Tensor transposed(const Tensor& matrix) {
  check_readable(matrix);
  if (matrix.rotation) matrix.refuse("is rotated, so it cannot be applied from the other side");
  if (matrix.shape.size() != 2)
    matrix.refuse(fmt::format("has the shape {}, and is no matrix", to_string(matrix.shape)));
  const Tensor whole = says_all_in_its_bytes(matrix) && !matrix.type->is_quantized() ? matrix : as_floats(matrix);
  return made_from(whole, whole.type, {whole.shape[1], whole.shape[0]},
                   std::bind_front(&Transposition::read, std::make_shared<Transposition>(whole)));
}

Tensor concatenated(std::span<const Tensor> parts) {
  std::vector<Tensor> floats;
  Shape shape = parts.front().shape;
  std::int64_t rows = 0;
  for (const Tensor& part : parts) {
    check_readable(part);
    if (!std::ranges::equal(std::span(part.shape).subspan(1), std::span(shape).subspan(1)))
      part.refuse(fmt::format("has the shape {}, which does not go with {}", to_string(part.shape), to_string(shape)));
    rows += floats.emplace_back(as_floats(part)).shape[0];
  }
  shape[0] = rows;
  return made_from(parts.front(), floats.front().type, shape,
                   [floats](std::int64_t first, std::int64_t count, std::span<std::byte> into) {
                     RowBytes own;
                     for (const Tensor& part : floats) {
                       const std::int64_t taken = std::min(count, part.shape[0] - first);
                       if (taken > 0) {
                         part.read_rows(first, taken, own);
                         into = {std::ranges::copy(own, into.begin()).out, into.end()};
                         count -= taken;
                       }
                       first = std::max<std::int64_t>(first - part.shape[0], 0);
                     }
                   });
}

}  // namespace braid
