// Turns a session's net into one that trains it.
#ifndef PORTAFILTER_HOSTS_C_TRAINING_H_
#define PORTAFILTER_HOSTS_C_TRAINING_H_

#include <memory>

#include "hosts/c/hosted_net.h"
#include "hosts/c/net_session.h"
#include "hosts/c/portafilter.h"

namespace portafilter {

// It starts from copies of the session's present weights.
StatusOr<std::shared_ptr<const HostedNet>> CreateTrainingNet(
    const NetSession& session, const pf_training_options* given, void* stream);

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_TRAINING_H_
