// tdcl._sampling: NumPy in and out. Arrays are never converted or copied here, and the GIL is
// released around the work. tdcl/sampling.py is the friendly face of this module.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <string>

#include "bucket_mixer.h"
#include "prefix_sampler.h"
#include "random.h"
#include "ranking.h"

namespace py = pybind11;
using namespace tdcl;

namespace {

using Rows = py::array_t<int64_t, py::array::c_style>;
using Values = py::array_t<double, py::array::c_style>;

template <class T>
Span<const T> view(const py::array_t<T, py::array::c_style>& array) {
  require(array.ndim() == 1, "arrays must have one dimension");
  const void* data = static_cast<const py::array&>(array).data();
  require(reinterpret_cast<uintptr_t>(data) % alignof(T) == 0, "arrays must be aligned");
  return {static_cast<const T*>(data), static_cast<size_t>(array.size())};
}

// Returns a new array that `fill` wrote without the GIL.
template <class Fill>
Rows filled(size_t size, const Fill& fill) {
  Rows rows(static_cast<py::ssize_t>(size));
  const Span<int64_t> out{rows.mutable_data(), size};
  {
    py::gil_scoped_release release;
    fill(out);
  }
  return rows;
}

// Checks a ranking against its weights, then calls `build` without the GIL.
template <class Build>
auto built(const Rows& ranking, const std::optional<Values>& weights, const Build& build) {
  const auto rows = view(ranking);
  const auto values = weights ? view(*weights) : Span<const double>{};
  const size_t bound = weights ? values.size : kMaxRows;
  py::gil_scoped_release release;
  check_distinct_rows(rows, bound);
  return build(rows, values);
}

py::arg exact(const char* name) { return py::arg(name).noconvert(); }

}  // namespace

PYBIND11_MODULE(_sampling, module) {
  module.def("purpose_key", [](uint64_t seed, const std::string& purpose) { return purpose_key(seed, purpose); });
  module.def("subkey", &subkey);

  module.def(
      "rank",
      [](const Values& scores, bool descending, uint64_t key, size_t threads) {
        const auto values = view(scores);
        return filled(values.size, [&](auto out) { rank(values, descending, key, threads, out); });
      },
      exact("scores"), py::arg("descending"), py::arg("key"), py::arg("threads"));

  module.def(
      "interleave",
      [](const Rows& ranking, const Rows& labels, uint64_t key, size_t threads) {
        const auto rows = view(ranking), classes = view(labels);
        return filled(rows.size, [&](auto out) { interleave(rows, classes, key, threads, out); });
      },
      exact("ranking"), exact("labels"), py::arg("key"), py::arg("threads"));

  module.def(
      "shuffled",
      [](const Rows& rows, uint64_t key) {
        const auto source = view(rows);
        return filled(source.size, [&](auto out) {
          std::copy(source.begin(), source.end(), out.begin());
          shuffle(out, key);
        });
      },
      exact("rows"), py::arg("key"));

  py::class_<PrefixSampler>(module, "PrefixSampler")
      .def(py::init([](const Rows& ranking, const std::optional<Values>& weights, size_t threads) {
             return built(ranking, weights, [&](auto rows, auto values) {
               return std::make_unique<PrefixSampler>(rows, values, threads);
             });
           }),
           exact("ranking"), exact("weights"), py::arg("threads"))
      .def(
          "draw",
          [](const PrefixSampler& self, size_t pool, size_t count, uint64_t key, uint64_t step) {
            require(count <= self.size(), "a batch must fit the ranking");
            return filled(count, [&](auto out) { self.draw(pool, subkey(key, step), out); });
          },
          py::arg("pool"), py::arg("count"), py::arg("key"), py::arg("step"))
      .def(
          "draw_many",
          [](const PrefixSampler& self, const Rows& pools, size_t count, uint64_t key, uint64_t first_step,
             size_t threads) {
            const auto sizes = view(pools);
            require(count <= self.size() && sizes.size < kMaxRows, "a batch must fit the ranking");
            return filled(sizes.size * count, [&](auto out) { self.draw_many(sizes, key, first_step, threads, out); });
          },
          exact("pools"), py::arg("count"), py::arg("key"), py::arg("first_step"), py::arg("threads"));

  py::class_<BucketMixer>(module, "BucketMixer")
      .def(py::init([](const Rows& ranking, const Rows& sizes, const std::optional<Values>& weights, size_t threads) {
             const auto buckets = view(sizes);
             return built(ranking, weights, [&](auto rows, auto values) {
               return std::make_unique<BucketMixer>(rows, buckets, values, threads);
             });
           }),
           exact("ranking"), exact("sizes"), exact("weights"), py::arg("threads"))
      .def(
          "mix",
          [](const BucketMixer& self, const Rows& counts, uint64_t key, size_t threads) {
            const auto taken = view(counts);
            return filled(self.stage_size(taken), [&](auto out) { self.mix(taken, key, threads, out); });
          },
          exact("counts"), py::arg("key"), py::arg("threads"));
}
