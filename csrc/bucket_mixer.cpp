#include "bucket_mixer.h"

#include "parallel.h"
#include "random.h"
#include "ranking.h"

namespace tdcl {

BucketMixer::BucketMixer(Span<const int64_t> ranking, Span<const int64_t> sizes, Span<const double> weights,
                         size_t threads)
    : buckets_(sizes.size) {
  std::vector<size_t> starts{0};
  for (int64_t size : sizes) {
    require(static_cast<uint64_t>(size) <= ranking.size - starts.back(), "bucket sizes must add up to the ranking");
    starts.push_back(starts.back() + size);
  }
  require(starts.back() == ranking.size, "bucket sizes must add up to the ranking");
  parallel_for(sizes.size, thread_count(threads, ranking.size),
               [&](size_t b) { buckets_[b].emplace(ranking.slice(starts[b], sizes[b]), weights, 1); });
}

size_t BucketMixer::stage_size(Span<const int64_t> counts) const {
  require(counts.size == buckets_.size(), "a stage needs one count for each bucket");
  size_t total = 0;
  for (size_t b = 0; b < counts.size; ++b) {
    require(static_cast<uint64_t>(counts[b]) <= buckets_[b]->size(), "a count must fit its bucket");
    total += counts[b];
  }
  return total;
}

void BucketMixer::mix(Span<const int64_t> counts, uint64_t key, size_t threads, Span<int64_t> out) const {
  std::vector<size_t> starts{0};
  for (int64_t count : counts) starts.push_back(starts.back() + count);
  parallel_for(counts.size, thread_count(threads, out.size), [&](size_t b) {
    const PrefixSampler& bucket = *buckets_[b];
    const Span<int64_t> part = out.slice(starts[b], counts[b]);
    if (part.size == bucket.size()) {
      bucket.copy_rows(part);
    } else {
      bucket.draw(bucket.size(), subkey(key, b + 1), part);
    }
  });
  shuffle(out, subkey(key, 0));
}

}  // namespace tdcl
