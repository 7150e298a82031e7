// A tier lays rows of similar weight end to end, in rank order, on an integer axis. A uniform point
// on the first part of that axis is a weighted draw from a prefix of the ranking.
#pragma once

#include <algorithm>
#include <cstdint>

#include "memory.h"

namespace tdcl {

class Tier {
 public:
  // Room for `capacity` rows. One unit of the axis weighs 2^exponent.
  Tier(size_t capacity, int exponent) : exponent_(exponent), entries_(capacity) {}

  // A tier whose rows each take one unit. It needs no tables.
  explicit Tier(size_t capacity) : uniform_(true), rows_(capacity) {}

  void append(uint32_t row, uint64_t width) {
    if (uniform_) {
      rows_[size_] = row;
    } else {
      entries_[size_] = {mass(size_) + width, row};
    }
    ++size_;
  }

  // Builds the guide table (Chen and Asau 1974): for each equal cell of the axis, its first entry.
  void finish() {
    if (uniform_) return;
    const uint64_t last_point = mass(size_) - 1;
    while ((last_point >> cell_bits_) >= size_) ++cell_bits_;
    const size_t cells = (last_point >> cell_bits_) + 1;
    guide_ = Buffer<uint32_t>(cells + 1);
    std::fill_n(guide_.data(), cells + 1, 0);
    for (size_t i = 0; i + 1 < size_; ++i) guide_[((entries_[i].end - 1) >> cell_bits_) + 1] = static_cast<uint32_t>(i + 1);
    for (size_t cell = 1; cell <= cells; ++cell) guide_[cell] = std::max(guide_[cell], guide_[cell - 1]);
  }

  size_t size() const { return size_; }
  bool uniform() const { return uniform_; }
  int exponent() const { return exponent_; }
  uint32_t row(size_t index) const { return uniform_ ? rows_[index] : entries_[index].row; }

  // The length of the axis under the first `count` rows.
  uint64_t mass(size_t count) const { return uniform_ || count == 0 ? count : entries_[count - 1].end; }

  // Finding a point misses the cache twice. Callers overlap the misses of many points by running
  // each of these three stages on all of them in turn.
  void prefetch_cell(uint64_t point) const {
    prefetch(uniform_ ? &rows_[point] : &guide_[point >> cell_bits_]);
  }

  void prefetch_entry(uint64_t point) const {
    if (uniform_) return;
    const Entry* first = &entries_[guide_[point >> cell_bits_]];
    prefetch(first);
    prefetch(reinterpret_cast<const char*>(first) + 2 * sizeof(Entry) - 1);
  }

  size_t find(uint64_t point) const {
    if (uniform_) return point;
    const uint64_t cell = point >> cell_bits_;
    size_t low = guide_[cell];
    // Two branch-free steps settle most cells; a crowded one is bisected.
    low += entries_[low].end <= point;
    low += entries_[low].end <= point;
    if (entries_[low].end > point) return low;
    for (size_t high = guide_[cell + 1]; low < high;) {
      const size_t middle = (low + high) / 2;
      if (entries_[middle].end <= point) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

 private:
#pragma pack(push, 4)
  struct Entry {
    uint64_t end;
    uint32_t row;
  };
#pragma pack(pop)

  bool uniform_ = false;
  int exponent_ = 0;
  int cell_bits_ = 0;
  size_t size_ = 0;
  Buffer<Entry> entries_;
  Buffer<uint32_t> guide_;
  Buffer<uint32_t> rows_;
};

}  // namespace tdcl
