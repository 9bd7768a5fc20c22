// Brings weights to the card. They keep the processor's layout, so both share one cache of them and one checksum.
#include <algorithm>

#include "base/interrupt.h"
#include "base/machine.h"
#include "device/cpu/packing.h"
#include "device/cuda/cuda_device.h"

namespace braid::cuda {
namespace {

// Without the cache, the host holds no more of the card's weights at a time. It is also how often a stop is noticed.
constexpr std::uint64_t kPartBytes = 512 * kMiB;

// Weights that lie together, on one side.
struct Part {
  WeightList weights;
  bool is_on_card = true;
  std::uint64_t bytes = 0;  // none, for the experts that stay on disk

  Address host_address() const {
    return weights.vectors.empty() ? weights.matrices.front().front()->data : weights.vectors.front()->data;
  }
};

std::vector<Part> cut_into_parts(const WeightList& weights) {
  std::vector<Part> parts;
  const WeightList vectors{.vectors = weights.vectors};
  if (!vectors.vectors.empty()) parts.push_back({vectors, true, cpu::lay_out(vectors, nullptr)});
  for (const auto& entry : weights.matrices) {
    if (entry.front()->stays_on_disk) continue;
    const bool is_on_card = !entry.front()->stays_on_host;
    if (parts.empty() || parts.back().weights.matrices.empty() || parts.back().is_on_card != is_on_card ||
        (is_on_card && parts.back().bytes >= kPartBytes))
      parts.push_back({.is_on_card = is_on_card});
    parts.back().weights.matrices.push_back(entry);
    parts.back().bytes += cpu::lay_out({{entry}}, nullptr);
  }
  if (WeightList experts = cpu::weights_on_disk(weights); !experts.matrices.empty())
    parts.push_back({std::move(experts), false});
  return parts;
}

class SplitWeights final : public Buffer {
 public:
  // pack(part) gives the part's weights their host addresses, in what it returns.
  SplitWeights(const std::shared_ptr<Runtime>& runtime, const WeightList& weights, std::uint64_t card_bytes,
               const std::function<std::shared_ptr<const Buffer>(const Part&)>& pack)
      : card_(runtime, card_bytes, false, "the weights") {
    const std::vector<Part> parts = cut_into_parts(weights);
    const bool is_split = !std::ranges::all_of(parts, &Part::is_on_card);
    std::uint64_t card_offset = 0;
    for (const Part& part : parts) {
      check_interrupt();
      std::shared_ptr<const Buffer> packed = pack(part);
      const std::byte* const bytes = pointer_to<const std::byte>(part.host_address());
      ranges_.push_back({size_bytes_, part.bytes, part.is_on_card ? nullptr : bytes, card_offset});
      size_bytes_ += part.bytes;
      if (part.is_on_card) {
        card_.write(card_offset, {bytes, part.bytes});
        point_to_card(part, card_.address() + card_offset);
        card_offset += part.bytes;
      }
      // The processor's products read norms and biases too.
      if (is_split && (!part.is_on_card || !part.weights.vectors.empty())) host_.push_back(std::move(packed));
    }
  }

  Address address() const override { return card_.address(); }
  std::uint64_t size_bytes() const override { return size_bytes_; }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    for (const Range& range : ranges_) {
      const std::uint64_t first = std::max(offset, range.first);
      const std::uint64_t end = std::min(offset + into.size(), range.first + range.bytes);
      if (first >= end) continue;
      const std::span<std::byte> own = into.subspan(first - offset, end - first);
      if (range.host != nullptr) {
        std::copy_n(range.host + (first - range.first), own.size(), own.data());
      } else {
        card_.read(range.card_offset + (first - range.first), own);
      }
    }
  }
  void write(std::uint64_t /*offset*/, std::span<const std::byte> from) override { BRAID_CHECK(from.empty()); }
  void commit(std::uint64_t /*offset*/, std::uint64_t /*bytes*/) override {}
  bool is_on_host() const override { return false; }

 private:
  struct Range {
    std::uint64_t first, bytes;
    const std::byte* host;  // null on the card
    std::uint64_t card_offset;
  };

  static void point_to_card(const Part& part, Address start) {
    const auto move = [&](auto* weight) { weight->card_data = start + (weight->data - part.host_address()); };
    std::ranges::for_each(part.weights.vectors, move);
    for (const auto& entry : part.weights.matrices) std::ranges::for_each(entry, move);
  }

  CardBuffer card_;
  std::vector<std::shared_ptr<const Buffer>> host_;
  std::vector<Range> ranges_;
  std::uint64_t size_bytes_ = 0;
};

}  // namespace

std::uint64_t CudaDevice::weight_bytes(const WeightList& weights) const {
  std::uint64_t bytes = 0;
  for (const Part& part : cut_into_parts(weights)) bytes += part.is_on_card ? part.bytes : 0;
  return bytes;
}

std::unique_ptr<Buffer> CudaDevice::load(const WeightList& weights, const Checkpoint& checkpoint,
                                         const WeightLoading& loading) const {
  const Device& cpu = host_.cpu();
  if (loading.cache_bytes && cpu.weight_bytes(weights) + loading.expert_bytes + kPartBytes <= available_memory_bytes())
    return copy_weights(weights, cpu.load(weights, checkpoint, loading));
  return std::make_unique<SplitWeights>(runtime_, weights, weight_bytes(weights), [&](const Part& part) {
    return cpu.load(part.weights, checkpoint, part.bytes == 0 ? loading : WeightLoading{.check = loading.check});
  });
}

std::unique_ptr<Buffer> CudaDevice::copy_weights(const WeightList& weights,
                                                 std::shared_ptr<const Buffer> packed) const {
  return std::make_unique<SplitWeights>(runtime_, weights, weight_bytes(weights), [&](const Part&) { return packed; });
}

std::uint64_t CudaDevice::checksum(const Buffer& buffer) const { return cpu::checksum_of(buffer); }

}  // namespace braid::cuda
