// Counter-based random streams. Integer arithmetic only, so every platform draws the same values.
#pragma once

#include <cstdint>
#include <string_view>

namespace tdcl {

inline constexpr uint64_t kGoldenGamma = 0x9E3779B97F4A7C15ULL;

// The SplitMix64 finaliser (Steele, Lea and Flood 2014): a bijection on 64 bits.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31);
}

// Hashing the parts, rather than adding them, keeps neighbouring seeds and steps unrelated.
constexpr uint64_t subkey(uint64_t key, uint64_t part) { return mix(mix(key + kGoldenGamma) ^ part); }

constexpr uint64_t purpose_key(uint64_t seed, std::string_view purpose) {
  for (char letter : purpose) seed = subkey(seed, static_cast<unsigned char>(letter));
  return seed;
}

// Value `position` of the stream `key`. Distinct positions give distinct values.
constexpr uint64_t stream_at(uint64_t key, uint64_t position) {
  return mix(key + (position + 1) * kGoldenGamma);
}

class Stream {
 public:
  explicit Stream(uint64_t key) : key_(key) {}

  uint64_t next() { return stream_at(key_, position_++); }

  // Uniform on [0, bound), without bias (Lemire 2019). Requires bound > 0.
  uint64_t below(uint64_t bound) {
    __extension__ using Wide = unsigned __int128;
    Wide product = Wide{next()} * bound;
    if (static_cast<uint64_t>(product) < bound) {
      const uint64_t threshold = (0 - bound) % bound;
      while (static_cast<uint64_t>(product) < threshold) product = Wide{next()} * bound;
    }
    return static_cast<uint64_t>(product >> 64);
  }

  // Uniform on [0, 1); the conversion is exact.
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  uint64_t key_;
  uint64_t position_ = 0;
};

}  // namespace tdcl
