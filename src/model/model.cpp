#include "model/model.h"

#include "model/commons.h"
#include "model/responder.h"

namespace despina::model {

Model::Model(Identity identity, Nature nature, Commons& commons)
    : identity_(std::move(identity)),
      nature_(nature),
      commons_(commons),
      responder_(std::make_unique<Responder>(config(), version(), *stats(), commons.log)) {}

Model::~Model() = default;

void Model::submit(std::span<RequestPtr> requests, CallerThread thread) {
  const TimePoint now = Clock::now();
  boost::container::small_vector<Job, 8> admitted;
  for (RequestPtr& request : requests) {
    if (auto job = within_memory([&] { return responder_->interface().admit(request, now); })) {
      admitted.push_back(*std::move(job));
    } else {
      Job refused{.request = std::move(request)};
      responder_->refuse(refused, std::move(job).error());
    }
  }
  if (!admitted.empty()) enqueue(admitted, thread);
}

}  // namespace despina::model
