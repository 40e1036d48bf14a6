// Where each channel's elements lie, in either order.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_CHANNEL_LAYOUT_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_CHANNEL_LAYOUT_H_

#include <cstdint>

#include "core/host_device.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"

namespace portafilter {

// A tensor viewed as [outer, channels, inner]. A channel's elements are its
// terms. They are summed in short parts, which occupies a whole GPU and keeps
// the rounding error from growing with the batch.
struct ChannelLayout {
  ChannelLayout() = default;
  ChannelLayout(int64_t outer, int64_t channel_count, int64_t inner_size)
      : channels(channel_count),
        terms(outer * inner_size),
        part_terms(inner_size == 1 ? 256 : 1024),
        parts(CeilDiv(terms, part_terms)),
        by_channels(channel_count),
        inner(inner_size) {}

  PF_HOST_DEVICE int64_t size() const { return channels * terms; }

  PF_HOST_DEVICE int64_t Offset(int64_t channel, int64_t term) const {
    const int64_t within = inner.Peel(term);
    return (term * channels + channel) * inner.value() + within;
  }

  PF_HOST_DEVICE int64_t ChannelAt(int64_t offset) const {
    int64_t plane = inner.Divide(offset);
    return by_channels.Peel(plane);
  }

  PF_HOST_DEVICE int64_t TermsIn(int64_t part) const {
    return part + 1 < parts ? part_terms : terms - part * part_terms;
  }

  // Result `part * channels + channel` sums that part of that channel.
  TeamWork EachPart() const {
    return {parts * channels, TermsIn(0), inner.value() > 1};
  }
  // A result combines the parts of one channel. There are few channels, so each
  // may have a whole block.
  TeamWork EachChannel() const { return {channels, parts, true}; }

  // The same tensor with each `count` adjacent channels as one element.
  ChannelLayout InRunsOf(int count) const {
    return count == 1 ? *this : ChannelLayout(terms, channels / count, 1);
  }

  int64_t channels = 0;
  int64_t terms = 0;
  // Fewer where channels are adjacent, as a thread then takes several.
  int64_t part_terms = 0;
  int64_t parts = 0;
  WideDivisor by_channels;
  WideDivisor inner;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_CHANNEL_LAYOUT_H_
