#include "prefix_sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "parallel.h"
#include "random.h"

namespace tdcl {
namespace {

constexpr int kTierBits = 20;
constexpr size_t kZeroLevel = 2100 / kTierBits + 1;  // past the 2,098 binades of a double

// A positive weight as mantissa * 2^(exponent - 53), with the mantissa's bit 52 set.
struct Binary {
  uint64_t mantissa;
  int exponent;

  explicit Binary(double weight) {
    uint64_t bits;
    std::memcpy(&bits, &weight, sizeof bits);
    const int field = static_cast<int>(bits >> 52);
    const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
    const int subnormal_shift = field ? 0 : 53 - bit_width(fraction);
    mantissa = field ? fraction | uint64_t{1} << 52 : fraction << subnormal_shift;
    exponent = std::max(field, 1) - 1022 - subnormal_shift;
  }
};

// Finds the row under a point once some rows are gone, in O(log n). It is a Fenwick tree that stores
// only the removed mass: a node's full mass is already a difference of the tier's running sums.
class Remainder {
 public:
  Remainder(const Tier& tier, size_t count) : tier_(tier), count_(count) {}

  uint64_t remove(size_t index) {
    const uint64_t width = tier_.mass(index + 1) - tier_.mass(index);
    for (size_t node = index + 1; node <= count_; node += node & (0 - node)) removed_[node] += width;
    return width;
  }

  size_t find(uint64_t point) const {
    size_t index = 0;
    for (size_t stride = size_t{1} << (bit_width(count_) - 1); stride > 0; stride /= 2) {
      const size_t node = index + stride;
      if (node > count_) continue;
      const auto gone = removed_.find(node);
      const uint64_t mass = tier_.mass(node) - tier_.mass(index) - (gone == removed_.end() ? 0 : gone->second);
      if (mass <= point) {
        point -= mass;
        index = node;
      }
    }
    return index;
  }

 private:
  const Tier& tier_;
  size_t count_;
  std::unordered_map<size_t, uint64_t> removed_;
};

}  // namespace

// The working memory of one thread, reused from batch to batch.
class PrefixSampler::Drawer {
 public:
  Drawer(const PrefixSampler& sampler, size_t count)
      : sampler_(sampler),
        tiers_(sampler.tiers_),
        count_(count),
        slot_bits_(bit_width(count) + (count <= 256 ? 4 : 1)),
        slots_(size_t{1} << slot_bits_),
        open_(tiers_.size()),
        picks_(count) {}

  // A batch is drawn in three calls, each of which prefetches for the next. A caller with many batches
  // keeps three under way, so that no call waits for memory.
  void start(size_t pool, uint64_t key) {
    require(count_ <= pool && pool <= sampler_.size_, "a pool must hold the batch and fit the ranking");
    stream_ = Stream(key);
    if (count_ > 0) open_prefix(pool);
    choose_points(count_);
  }

  void look_up() {
    for (size_t i = 0; i < chunk_; ++i) tiers_[chosen_[i]].prefetch_entry(points_[i]);
  }

  // Independent draws with the repeats thrown away are distributed as draws without replacement.
  // They are fast until repeats dominate; then the rest is drawn from the remaining mass directly.
  void finish(int64_t* out) {
    std::fill(slots_.begin(), slots_.end(), kEmpty);
    size_t taken = take_new_rows(0, out);
    for (size_t tries = chunk_; taken < count_ && tries < 4 * count_; tries += chunk_) {
      choose_points(count_ - taken);
      look_up();
      taken = take_new_rows(taken, out);
    }
    if (taken < count_) draw_from_remainder(taken, out);
  }

 private:
  static constexpr uint32_t kEmpty = kMaxRows;
  static constexpr size_t kChunk = 64;

  struct Opening {
    size_t count;   // rows of the tier inside the pool
    uint64_t mass;  // their mass, in the tier's units
    double bound;   // the running sum of the tiers' masses, in common units
  };
  struct Pick {
    uint32_t tier;
    uint32_t index;
  };

  void open_prefix(size_t pool) {
    open_[0].count = pool;
    for (size_t t = 1; t < tiers_.size(); ++t) {
      const auto& places = sampler_.places_[t];
      open_[t].count = std::lower_bound(places.begin(), places.end(), pool) - places.begin();
      open_[0].count -= open_[t].count;
    }
    for (size_t t = 0; t < tiers_.size(); ++t) open_[t].mass = tiers_[t].mass(open_[t].count);
    weigh_tiers();
  }

  void weigh_tiers() {
    for (first_ = 0; open_[first_].mass == 0;) ++first_;
    last_ = first_;
    double sum = open_[first_].bound = static_cast<double>(open_[first_].mass);
    for (size_t t = first_ + 1; t < tiers_.size() && !tiers_[t].uniform(); ++t) {
      sum += std::ldexp(static_cast<double>(open_[t].mass), tiers_[t].exponent() - tiers_[first_].exponent());
      open_[t].bound = sum;
      if (open_[t].mass > 0) last_ = t;
    }
  }

  uint32_t choose_tier(Stream& stream) const {
    size_t tier = first_;
    if (first_ != last_) {
      const double point = stream.fraction() * open_[last_].bound;
      while (tier < last_ && open_[tier].bound <= point) ++tier;
    }
    return static_cast<uint32_t>(tier);
  }

  bool is_new(uint32_t row) {
    size_t slot = (row * kGoldenGamma) >> (64 - slot_bits_);
    for (; slots_[slot] != kEmpty; slot = (slot + 1) & (slots_.size() - 1)) {
      if (slots_[slot] == row) return false;
    }
    slots_[slot] = row;
    return true;
  }

  void choose_points(size_t wanted) {
    const size_t chunk = chunk_ = std::min(kChunk, wanted);
    Stream stream = stream_;  // a local copy stays in registers
    for (size_t i = 0; i < chunk; ++i) {
      const uint32_t tier = chosen_[i] = choose_tier(stream);
      tiers_[tier].prefetch_cell(points_[i] = stream.below(open_[tier].mass));
    }
    stream_ = stream;
  }

  size_t take_new_rows(size_t taken, int64_t* out) {
    for (size_t i = 0, chunk = chunk_; i < chunk; ++i) {
      const Tier& tier = tiers_[chosen_[i]];
      const size_t index = tier.find(points_[i]);
      const uint32_t row = tier.row(index);
      if (!is_new(row)) continue;
      picks_[taken] = {chosen_[i], static_cast<uint32_t>(index)};
      out[taken++] = row;
    }
    return taken;
  }

  void draw_from_remainder(size_t taken, int64_t* out) {
    std::vector<Remainder> rest;
    for (size_t t = 0; t < tiers_.size(); ++t) rest.emplace_back(tiers_[t], open_[t].count);
    for (size_t i = 0; i < taken; ++i) open_[picks_[i].tier].mass -= rest[picks_[i].tier].remove(picks_[i].index);
    for (; taken < count_; ++taken) {
      weigh_tiers();
      const uint32_t tier = choose_tier(stream_);
      const size_t index = rest[tier].find(stream_.below(open_[tier].mass));
      open_[tier].mass -= rest[tier].remove(index);
      out[taken] = tiers_[tier].row(index);
    }
  }

  const PrefixSampler& sampler_;
  const std::vector<Tier>& tiers_;
  size_t count_;
  int slot_bits_;
  std::vector<uint32_t> slots_;  // an open-addressing set of the rows taken
  std::vector<Opening> open_;
  std::vector<Pick> picks_;
  size_t first_ = 0;  // the heaviest and lightest tiers that a draw may use
  size_t last_ = 0;
  Stream stream_{0};
  size_t chunk_ = 0;  // how many points are in flight
  std::array<uint32_t, kChunk> chosen_{};
  std::array<uint64_t, kChunk> points_{};
};

void check_distinct_rows(Span<const int64_t> rows, size_t bound) {
  int64_t largest = 0;
  for (int64_t row : rows) {
    require(static_cast<uint64_t>(row) < std::min(bound, kMaxRows), "a ranked row is out of range");
    largest = std::max(largest, row);
  }
  std::vector<bool> seen(static_cast<size_t>(largest) + 1);
  for (int64_t row : rows) {
    require(!seen[row], "a row is ranked twice");
    seen[row] = true;
  }
}

PrefixSampler::PrefixSampler(Span<const int64_t> ranking, Span<const double> weights, size_t threads)
    : size_(ranking.size) {
  if (!weights.data || size_ == 0) {
    Tier& tier = tiers_.emplace_back(size_);
    for (int64_t row : ranking) tier.append(static_cast<uint32_t>(row), 1);
    return;
  }

  // Gathered a block at a time, so that the random reads overlap and no copy of the weights is held.
  const auto for_each_weight = [&](size_t begin, size_t end, const auto& visit) {
    std::array<double, 512> block;
    for (; begin < end; begin += block.size()) {
      const size_t count = std::min(block.size(), end - begin);
      for (size_t i = 0; i < count; ++i) block[i] = weights[ranking[begin + i]];
      for (size_t i = 0; i < count; ++i) visit(begin + i, block[i]);
    }
  };

  // A census of binary exponents gives the largest weight and the size of each tier.
  constexpr int kLowestExponent = -1073;
  using Census = std::array<uint32_t, 2100>;  // slot 0 counts the zeros
  std::vector<Census> parts(thread_count(threads, size_), Census{});
  parallel_ranges(size_, parts.size(), [&](size_t part, size_t begin, size_t end) {
    for_each_weight(begin, end, [&](size_t, double weight) {
      require(std::isfinite(weight) && weight >= 0, "weights must be finite and not negative");
      ++parts[part][weight == 0 ? 0 : Binary(weight).exponent - kLowestExponent + 1];
    });
  });
  int top = 0;
  std::array<size_t, kZeroLevel + 1> sizes{};
  for (int slot = Census().size() - 1; slot >= 0; --slot) {
    for (const Census& census : parts) {
      if (census[slot] == 0) continue;
      top = std::max(top, slot);
      sizes[slot == 0 ? kZeroLevel : (top - slot) / kTierBits] += census[slot];
    }
  }
  const int top_exponent = top - 1 + kLowestExponent;

  std::array<size_t, kZeroLevel + 1> tier_of{};
  for (size_t level = 0; level <= kZeroLevel; ++level) {
    if (sizes[level] == 0) continue;
    tier_of[level] = tiers_.size();
    places_.emplace_back().reserve(tiers_.empty() ? 0 : sizes[level]);
    if (level == kZeroLevel) {
      tiers_.emplace_back(sizes[level]);
    } else {
      const int width_bits = std::min(53, 63 - bit_width(sizes[level]));  // the sum stays below 2^63
      tiers_.emplace_back(sizes[level], top_exponent - static_cast<int>(level) * kTierBits - width_bits);
    }
  }

  for_each_weight(0, size_, [&](size_t place, double weight) {
    size_t tier = tier_of[kZeroLevel];
    uint64_t width = 1;
    if (weight > 0) {
      const Binary binary(weight);
      tier = tier_of[(top_exponent - binary.exponent) / kTierBits];
      width = binary.mantissa >> (tiers_[tier].exponent() + 53 - binary.exponent);
    }
    tiers_[tier].append(static_cast<uint32_t>(ranking[place]), width);
    if (tier > 0) places_[tier].push_back(static_cast<uint32_t>(place));
  });
  for (Tier& tier : tiers_) tier.finish();
}

void PrefixSampler::draw(size_t pool, uint64_t key, Span<int64_t> out) const {
  Drawer drawer(*this, out.size);
  drawer.start(pool, key);
  drawer.look_up();
  drawer.finish(out.data);
}

void PrefixSampler::draw_many(Span<const int64_t> pools, uint64_t key, uint64_t first_step, size_t threads,
                              Span<int64_t> out) const {
  if (pools.size == 0) return;
  const size_t count = out.size / pools.size;
  // Later pools are larger and slower, so threads take short runs of steps in turn.
  const size_t run = std::max<size_t>(1, (1 << 15) / std::max<size_t>(1, count));
  parallel_for((pools.size + run - 1) / run, thread_count(threads, out.size), [&](size_t job) {
    std::vector<Drawer> drawers(3, Drawer(*this, count));
    const size_t begin = job * run, end = std::min(pools.size, begin + run);
    for (size_t i = begin; i < end + 2; ++i) {
      if (i < end) drawers[i % 3].start(static_cast<size_t>(pools[i]), subkey(key, first_step + i));
      if (i > begin && i <= end) drawers[(i - 1) % 3].look_up();
      if (i > begin + 1) drawers[(i - 2) % 3].finish(out.data + (i - 2) * count);
    }
  });
}

void PrefixSampler::copy_rows(Span<int64_t> out) const {
  int64_t* next = out.data;
  for (const Tier& tier : tiers_) {
    for (size_t i = 0; i < tier.size(); ++i) *next++ = tier.row(i);
  }
}

}  // namespace tdcl
