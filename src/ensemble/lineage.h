#pragma once

#include <memory>
#include <vector>

#include "inference/request.h"

namespace despina::ensemble {

/// What a tensor has from the responses that led to it, and hands on to all that follows from it.
struct Lineage {
  /// The receipts of those that came from decoupled steps. See `Response::unread`.
  std::shared_ptr<void> unread;
  /// Null unless a step has changed the request's own.
  std::shared_ptr<const SequencePosition> sequence;

  /// For a call or an answer that is made of several tensors. They stem from the same response of any
  /// decoupled step.
  void join(Lineage other);

  /// That of the outputs of `response`, which answers a call of this lineage. Takes over its receipt.
  Result<Lineage> after(Response& response, const Request& request) const;

  const SequencePosition& position(const Request& request) const {
    return sequence ? *sequence : request.sequence;
  }
};

/// The parameters that an ensemble's response carries.
std::vector<Parameter> sequence_parameters(const SequencePosition& position);

}  // namespace despina::ensemble
