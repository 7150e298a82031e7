// Cuts a ranking into buckets, and mixes draws from them into shuffled stages.
// Cost: build O(n); a stage O(its length). Memory: that of a PrefixSampler.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "memory.h"
#include "prefix_sampler.h"

namespace tdcl {

class BucketMixer {
 public:
  // `sizes` must add up to the length of `ranking`. `weights` is as for PrefixSampler.
  BucketMixer(Span<const int64_t> ranking, Span<const int64_t> sizes, Span<const double> weights, size_t threads);

  // The length of the stage that takes counts[b] rows from each bucket b. Throws if one is too small.
  size_t stage_size(Span<const int64_t> counts) const;

  // Draws that stage without replacement into `out`, shuffled.
  void mix(Span<const int64_t> counts, uint64_t key, size_t threads, Span<int64_t> out) const;

 private:
  std::vector<std::optional<PrefixSampler>> buckets_;  // optional only so that threads can build them
};

}  // namespace tdcl
