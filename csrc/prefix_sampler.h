// Draws distinct rows from the first k of a ranking, in proportion to their weights, for any k.
//
// Weights become integers, so rounding cannot hide a row. To keep them precise over the whole range of
// a double, rows are split into tiers that each span a factor of 2^20. Rows of weight zero form the
// last tier, which is used only when the others are spent. Real scores nearly all land in the first.
//
// Cost: build O(n); a draw O(1) expected, O(log n) when a few rows hold most of the mass.
// Memory: 16 bytes a row in the first tier and 20 in the others; 4 without weights.
#pragma once

#include <cstdint>
#include <vector>

#include "memory.h"
#include "tier.h"

namespace tdcl {

class PrefixSampler {
 public:
  // `ranking` holds distinct rows. `weights` is indexed by row; a null span means equal weights.
  PrefixSampler(Span<const int64_t> ranking, Span<const double> weights, size_t threads);

  size_t size() const { return size_; }

  // Fills `out` with successive draws without replacement from the first `pool` rows.
  void draw(size_t pool, uint64_t key, Span<int64_t> out) const;

  // Batch i is draw(pools[i], subkey(key, first_step + i)); `out` holds them end to end.
  void draw_many(Span<const int64_t> pools, uint64_t key, uint64_t first_step, size_t threads,
                 Span<int64_t> out) const;

  // Writes every row once.
  void copy_rows(Span<int64_t> out) const;

 private:
  class Drawer;

  size_t size_;
  std::vector<Tier> tiers_;  // heaviest first
  // Where each tier's rows stand in the ranking. The first tier has all the other places.
  std::vector<std::vector<uint32_t>> places_;
};

// Throws unless every row is in range and occurs once.
void check_distinct_rows(Span<const int64_t> rows, size_t bound);

}  // namespace tdcl
