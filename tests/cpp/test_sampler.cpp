// Drives the sampler hard, for the sanitizers. Its distributions are tested from Python.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <set>
#include <vector>

#include "bucket_mixer.h"
#include "prefix_sampler.h"
#include "random.h"
#include "ranking.h"

using namespace tdcl;

namespace {

int checks = 0;
int failures = 0;

#define CHECK(condition) (++checks, (condition) || (++failures, std::printf("line %d: %s\n", __LINE__, #condition)))

template <class T>
Span<const T> in(const std::vector<T>& values) { return {values.data(), values.size()}; }

Span<int64_t> out(std::vector<int64_t>& values) { return {values.data(), values.size()}; }

bool distinct(const std::vector<int64_t>& rows) { return std::set(rows.begin(), rows.end()).size() == rows.size(); }

std::vector<double> make_values(size_t size, int shape, Stream& stream) {
  std::vector<double> values(size);
  for (double& value : values) {
    if (shape == 1) value = stream.fraction();
    if (shape == 2) value = static_cast<double>(stream.below(3));
    if (shape == 3) value = std::ldexp(1.0 + stream.fraction(), static_cast<int>(stream.below(2097)) - 1074);
    if (shape == 4) value = &value == values.data() ? 1e300 : stream.fraction();
  }
  return values;
}

void exercise(size_t size, int shape) {
  Stream stream(subkey(size, shape));
  const auto values = make_values(size, shape, stream);
  std::vector<int64_t> ranking(size), other(size), labels(size);
  rank(in(values), false, 7, 1, out(ranking));
  rank(in(values), false, 7, 3, out(other));
  CHECK(ranking == other && distinct(ranking));
  CHECK(std::is_sorted(ranking.begin(), ranking.end(), [&](auto a, auto b) { return values[a] < values[b]; }));

  for (int64_t& label : labels) label = stream.below(std::min<size_t>(size, 5));
  interleave(in(ranking), in(labels), 7, 3, out(other));
  shuffle(out(other), 7);
  CHECK(distinct(other));

  std::vector<size_t> place(size);
  for (size_t i = 0; i < size; ++i) place[other[i]] = i;
  const PrefixSampler sampler(in(other), in(values), 3);
  for (int trial = 0; trial < 20; ++trial) {
    const size_t pool = trial == 0 ? size : 1 + stream.below(size);
    std::vector<int64_t> batch(std::min<size_t>(pool, 1 + stream.below(100)));
    sampler.draw(pool, trial, out(batch));
    CHECK(distinct(batch) && std::all_of(batch.begin(), batch.end(), [&](auto row) { return place[row] < pool; }));
  }
  std::vector<int64_t> many(size), one(1);
  sampler.draw_many(in(std::vector<int64_t>(size, size)), 5, 0, 3, out(many));
  sampler.draw(size, subkey(5, size - 1), out(one));
  CHECK(many.back() == one[0]);

  const auto third = static_cast<int64_t>(size / 3), rest = static_cast<int64_t>(size) - third;
  const BucketMixer mixer(in(other), in(std::vector<int64_t>{third, 0, rest}), in(values), 3);
  const std::vector<int64_t> counts{third / 8, 0, rest};
  std::vector<int64_t> stage(mixer.stage_size(in(counts)));
  mixer.mix(in(counts), 1, 3, out(stage));
  CHECK(distinct(stage) && stage.size() == static_cast<size_t>(third / 8 + rest));
}

}  // namespace

int main() {
  CHECK(stream_at(0, 0) == 0xE220A8397B1DCDAFULL);  // SplitMix64's first output
  for (size_t size : {1, 2, 3, 17, 64, 1000, 100'000}) {
    for (int shape = 0; shape < 5; ++shape) exercise(size, shape);
  }
  std::printf("cpp: %d passed, %d failed\n", checks - failures, failures);
  return failures != 0;
}
