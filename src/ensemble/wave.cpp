#include "ensemble/wave.h"

#include <algorithm>

#include "ensemble/passage.h"

namespace despina::ensemble {

void Wave::post(model::Model& step, RequestPtr request) {
  auto outbox = std::ranges::find(outboxes_, &step, &Outbox::step);
  if (outbox == outboxes_.end()) {
    outbox = outboxes_.insert(outbox, Outbox{&step});
    outbox->requests.reserve(passages_.size());
  }
  outbox->requests.push_back(std::move(request));
}

void Wave::run() {
  while (!passages_.empty()) {
    for (const auto& passage : passages_) passage->advance(*this);
    for (Outbox& outbox : outboxes_) outbox.step->submit(outbox.requests, thread_);
    outboxes_.clear();

    auto round = std::exchange(passages_, {});
    for (const auto& passage : round) passage->make_way(*this);
    for (auto& passage : round) {
      if (!passage->try_release()) add(std::move(passage));
    }
  }
}

}  // namespace despina::ensemble
