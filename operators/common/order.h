// Where an image tensor keeps its channel axis.
#ifndef PORTAFILTER_OPERATORS_COMMON_ORDER_H_
#define PORTAFILTER_OPERATORS_COMMON_ORDER_H_

namespace portafilter {

// Channels first or last, at any rank.
enum class Order { kNchw, kNhwc };

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_ORDER_H_
