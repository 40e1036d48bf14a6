// The jobs behind arrays.h.
#ifndef PORTAFILTER_OPERATORS_COMMON_ARRAY_JOBS_H_
#define PORTAFILTER_OPERATORS_COMMON_ARRAY_JOBS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/data_type.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/long_sum.h"

namespace portafilter {

template <int kBytes>
struct alignas(kBytes) Word {
  std::byte bytes[kBytes];
};

// Pitches count words.
template <int kBytes>
struct CopyRowsBody {
  PF_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t column = width.Peel(row);
    to[row * to_pitch + column] = from[row * from_pitch + column];
  }

  Word<kBytes>* to;
  int64_t to_pitch;
  const Word<kBytes>* from;
  int64_t from_pitch;
  WideDivisor width;
};

// Widths and pitches count bytes.
struct CopyRowsJob {
  // Uses the widest word that divides every address.
  template <typename Backend, int kBytes = 16>
  Status Run(const Backend& backend) const {
    if constexpr (kBytes > 1) {
      if ((reinterpret_cast<intptr_t>(to) | reinterpret_cast<intptr_t>(from) |
           to_pitch | from_pitch | width) &
          (kBytes - 1)) {
        return Run<Backend, kBytes / 2>(backend);
      }
    }
    const WideDivisor words(width / kBytes);
    return backend.ForEach(
        rows * (width / kBytes),
        CopyRowsBody<kBytes>{static_cast<Word<kBytes>*>(to), to_pitch / kBytes,
                             static_cast<const Word<kBytes>*>(from),
                             from_pitch / kBytes, words});
  }

  void* to;
  int64_t to_pitch;
  const void* from;
  int64_t from_pitch;
  int64_t rows;
  int64_t width;
};

// Sums one part of a result's terms: into `partial` if there is one.
template <typename T, typename Sum>
struct SumPartBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t index, const Team& team) const {
    int64_t part = index;
    const T* base = input + kept.Offset(results.Peel(part));
    const int64_t begin = part * part_terms;
    const int64_t end = std::min(begin + part_terms, summed.count());
    auto sum = static_cast<Accumulator<T>>(
        SumTermsIn<Sum>(begin + team.first(), end, team.step(),
                        [&](int64_t i) { return base[summed.Offset(i)]; }));
    sum = team.Combine(sum, Plus());
    if (!team.leads()) return;
    if (partial != nullptr) {
      partial[index] = sum;
    } else {
      output[index] = static_cast<T>(sum);
    }
  }

  StridedIndex kept;
  StridedIndex summed;
  WideDivisor results;
  int64_t part_terms;
  const T* input;
  Accumulator<T>* partial;
  T* output;
};

template <typename T>
struct JoinPartsBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t result, const Team& team) const {
    auto sum = SumTerms<T>(team.first(), parts, team.step(), [&](int64_t i) {
      return partial[i * results + result];
    });
    sum = team.Combine(sum, Plus());
    if (team.leads()) output[result] = static_cast<T>(sum);
  }

  int64_t results;
  int64_t parts;
  const Accumulator<T>* partial;
  T* output;
};

struct SumAxesJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    const int64_t results = kept.count();
    const int64_t part_terms = CeilDiv(summed.count(), parts);
    return DispatchFloat(type, [&]<typename T>(T) {
      auto* sums = parts > 1 ? static_cast<Accumulator<T>*>(partial) : nullptr;
      const TeamWork work = {results * parts, part_terms,
                             summed.starts_dense()};
      const bool is_long = IsLongSum<T>(part_terms, backend.TeamSize(work));
      const Status status = DispatchSum<T>(is_long, [&]<typename Sum>(Sum) {
        return backend.ForEachByTeam(
            work, SumPartBody<T, Sum>{kept, summed, WideDivisor(results),
                                      part_terms, static_cast<const T*>(input),
                                      sums, static_cast<T*>(output)});
      });
      if (!status.ok() || parts == 1) return status;
      return backend.ForEachByTeam(
          {results, parts, false},
          JoinPartsBody<T>{results, parts, sums, static_cast<T*>(output)});
    });
  }

  DataType type;
  StridedIndex kept;
  StridedIndex summed;
  int64_t parts;
  const void* input;
  void* partial;  // An accumulator for each part of each result.
  void* output;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_ARRAY_JOBS_H_
