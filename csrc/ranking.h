// Seeded orderings of rows.
#pragma once

#include <cstdint>

#include "memory.h"

namespace tdcl {

// Writes the rows 0..n-1 sorted by score, with ties in the order of stream_at(key, row).
// Cost: O(n), and 12 bytes a row of working memory (up to 24 when the scores crowd together).
void rank(Span<const double> scores, bool descending, uint64_t key, size_t threads, Span<int64_t> out);

// Reorders `ranking` so that each label keeps its own order and every prefix holds the labels in
// their overall shares. `labels` is indexed by row and holds values in [0, labels.size).
void interleave(Span<const int64_t> ranking, Span<const int64_t> labels, uint64_t key, size_t threads,
                Span<int64_t> out);

// Fisher-Yates, in place.
void shuffle(Span<int64_t> rows, uint64_t key);

}  // namespace tdcl
