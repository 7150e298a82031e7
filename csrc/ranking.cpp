#include "ranking.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "parallel.h"
#include "random.h"

namespace tdcl {
namespace {

#pragma pack(push, 4)
struct Item {
  uint64_t key;
  uint32_t row;
};
#pragma pack(pop)

// An integer that sorts as the score does, with -0 equal to 0.
uint64_t sortable(double score, bool descending) {
  const double value = (descending ? -score : score) + 0.0;
  uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits >> 63 ? ~bits : bits | uint64_t{1} << 63;
}

struct KeyRange {
  uint64_t low = ~uint64_t{0};
  uint64_t high = 0;

  void add(uint64_t key) {
    low = std::min(low, key);
    high = std::max(high, key);
  }
  int shift_for(int digit_bits) const { return std::max(0, bit_width(high - low) - digit_bits); }
};

void insertion_sort(Item* items, size_t size, uint64_t tie_key) {
  const auto before = [tie_key](Item a, Item b) {
    return a.key != b.key ? a.key < b.key : stream_at(tie_key, a.row) < stream_at(tie_key, b.row);
  };
  for (size_t i = 1; i < size; ++i) {
    const Item item = items[i];
    size_t place = i;
    for (; place > 0 && before(item, items[place - 1]); --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

// Most-significant-digit radix sort. Each level takes its digit from the range that its keys really
// span, so clustered scores cost no extra passes.
void radix_sort(Item* items, Item* scratch, size_t size, uint64_t tie_key) {
  constexpr size_t kShortRun = 16;
  constexpr int kMaxDigitBits = 11;
  if (size <= kShortRun) return insertion_sort(items, size, tie_key);

  KeyRange range;
  for (size_t i = 0; i < size; ++i) range.add(items[i].key);
  if (range.low == range.high) {
    for (size_t i = 0; i < size; ++i) items[i].key = stream_at(tie_key, items[i].row);
    range = {0, ~uint64_t{0}};
  }
  const int shift = range.shift_for(std::min(kMaxDigitBits, bit_width(size)));
  const auto digit = [&](Item item) { return (item.key - range.low) >> shift; };
  const size_t bins = ((range.high - range.low) >> shift) + 1;

  std::array<uint32_t, (1 << kMaxDigitBits) + 1> next;
  std::fill_n(next.begin(), bins + 1, 0);
  for (size_t i = 0; i < size; ++i) ++next[digit(items[i]) + 1];
  std::partial_sum(next.begin(), next.begin() + bins, next.begin());
  for (size_t i = 0; i < size; ++i) scratch[next[digit(items[i])]++] = items[i];
  std::copy_n(scratch, size, items);

  // Neighbouring short bins are finished together, in one nearly sorted pass.
  size_t pending = 0;
  for (size_t bin = 0, begin = 0; bin < bins; begin = next[bin++]) {
    if (next[bin] - begin <= kShortRun) continue;
    insertion_sort(items + pending, begin - pending, tie_key);
    radix_sort(items + begin, scratch, next[bin] - begin, tie_key);
    pending = next[bin];
  }
  insertion_sort(items + pending, size - pending, tie_key);
}

}  // namespace

void rank(Span<const double> scores, bool descending, uint64_t key, size_t threads, Span<int64_t> out) {
  const size_t size = scores.size;
  require(size < kMaxRows, "too many rows");
  if (size == 0) return;
  threads = thread_count(threads, size);

  KeyRange range;
  for (double score : scores) {
    require(!std::isnan(score), "scores must not be NaN");
    range.add(sortable(score, descending));
  }

  // The first level reads the scores directly and splits them into bins that threads sort apart.
  const int shift = range.shift_for(std::min(16, bit_width(size)));
  const size_t bins = ((range.high - range.low) >> shift) + 1;
  const auto digit = [&](uint64_t bits) { return (bits - range.low) >> shift; };
  std::vector<std::vector<uint32_t>> next(threads, std::vector<uint32_t>(bins));
  parallel_ranges(size, threads, [&](size_t part, size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) ++next[part][digit(sortable(scores[row], descending))];
  });
  std::vector<size_t> bounds{0};
  uint32_t placed = 0;
  for (size_t bin = 0; bin < bins; ++bin) {
    for (auto& counts : next) placed += std::exchange(counts[bin], placed);
    if (placed > bounds.back()) bounds.push_back(placed);
  }
  const Buffer<Item> items(size);
  parallel_ranges(size, threads, [&](size_t part, size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      const uint64_t bits = sortable(scores[row], descending);
      items[next[part][digit(bits)]++] = {bits, static_cast<uint32_t>(row)};
    }
  });

  parallel_for(bounds.size() - 1, threads, [&](size_t bin) {
    const size_t begin = bounds[bin], count = bounds[bin + 1] - begin;
    radix_sort(&items[begin], Buffer<Item>(count).data(), count, key);
    for (size_t i = begin; i < begin + count; ++i) out[i] = items[i].row;
  });
}

void interleave(Span<const int64_t> ranking, Span<const int64_t> labels, uint64_t key, size_t threads,
                Span<int64_t> out) {
  std::vector<uint32_t> totals;
  for (int64_t row : ranking) {
    require(static_cast<uint64_t>(row) < labels.size, "a ranked row has no label");
    const auto label = static_cast<size_t>(labels[row]);
    require(label < labels.size, "labels must be between 0 and the number of rows");
    if (label >= totals.size()) totals.resize(label + 1);
    ++totals[label];
  }
  std::vector<uint32_t> seen(totals.size());
  const Buffer<double> quantiles(ranking.size);
  for (size_t i = 0; i < ranking.size; ++i) {
    const int64_t label = labels[ranking[i]];
    quantiles[i] = (seen[label]++ + 0.5) / totals[label];
  }
  rank({quantiles.data(), ranking.size}, false, key, threads, out);
  for (int64_t& position : out) position = ranking[position];
}

void shuffle(Span<int64_t> rows, uint64_t key) {
  constexpr size_t kChunk = 64;  // partners are drawn and prefetched a chunk ahead of their swaps
  Stream stream(key);
  std::array<size_t, kChunk> partners;
  for (size_t begin = 0; begin < rows.size; begin += kChunk) {
    const size_t count = std::min(kChunk, rows.size - begin);
    for (size_t i = 0; i < count; ++i) {
      partners[i] = stream.below(begin + i + 1);
      prefetch(&rows[partners[i]]);
    }
    for (size_t i = 0; i < count; ++i) std::swap(rows[begin + i], rows[partners[i]]);
  }
}

}  // namespace tdcl
