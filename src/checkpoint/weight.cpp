#include "checkpoint/weight.h"

#include <functional>
#include <numeric>

namespace braid {

std::int64_t Vector::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

}  // namespace braid
