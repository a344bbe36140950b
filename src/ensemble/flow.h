#pragma once

#include <list>
#include <optional>
#include <vector>

#include "ensemble/graph.h"
#include "ensemble/lineage.h"
#include "ensemble/rows.h"

namespace despina::ensemble {

/// One request's way through a `Graph`: which steps it needs, which can start, and what they get.
/// It has no thread, lock or clock.
///
/// Each edge is a queue. A node takes one tensor from each of its edges, and its results go out in the order
/// of its calls. Without a decoupled step, exactly one tensor travels along each edge.
class Flow {
  /// A tensor on an edge.
  struct Token {
    Part part;
    Lineage lineage;
  };

 public:
  /// How many responses of one decoupled step may wait for those of another, to share an answer with them.
  static constexpr std::size_t max_unpaired_responses = 100'000;

  /// One turn of a node. Its driver only hands it back, with each response.
  class Call {
    friend Flow;
    std::size_t node_ = 0;
    Rows rows_;
    Lineage lineage_;
    std::list<Response> responses_;  // Held back behind earlier calls.
  };

  /// What a flow asks of the world. Neither member may call back into it.
  class Driver {
   public:
    /// The step must get `inputs`, and each of its responses must come to `receive`.
    virtual void call_step(std::size_t node, Call& call, std::vector<Tensor> inputs,
                           const SequencePosition& sequence) = 0;
    /// A response for the client. Without a decoupled step there is one, when no call is open any more.
    virtual void answer(Response response) = 0;

   protected:
    ~Driver() = default;
  };

  /// `graph` and `request`, which the ensemble has admitted, must outlive every call of a member.
  Flow(const Graph& graph, const Request& request);

  /// While a node is held, it makes no call.
  void hold(std::size_t node, bool held) { nodes_[node].held = held; }

  void receive(Call& call, Response&& response);

  /// Does all that can be done before the next response comes.
  void advance(Driver& driver);

  /// The node will make no more calls.
  bool is_past(std::size_t node) const { return nodes_[node].spent; }

  /// No answer will follow, so the calls that are still open serve no purpose.
  bool has_stopped() const { return stopped_; }
  bool has_ended() const { return stopped_ && open_calls_ == 0; }
  const std::optional<Error>& error() const { return error_; }

 private:
  struct NodeState {
    std::list<Call> calls;  ///< Whose last response has not gone out, oldest first.
    bool needed = false;
    bool held = false;
    bool spent = true;       ///< It will get no more inputs, or has no use for them.
    bool abandoned = false;  ///< It or the request has failed, and nothing more goes out.
    bool cut_off = false;    ///< An error, here or further up, is why it is spent.

    bool done() const { return abandoned || (spent && calls.empty()); }
  };

  struct EdgeState {
    std::list<Token> tokens;
    bool needed = false;
  };

  void mark_needed();
  void advance_node(std::size_t node, Driver& driver);
  bool has_inputs(std::size_t node) const;
  bool has_run_dry(std::size_t edge) const;
  bool is_cut_off(std::size_t edge) const;
  Token take(std::size_t edge);
  Result<> start_step(std::size_t node, Driver& driver);
  Result<> start_fallback(std::size_t node);
  void pass_on_responses(std::size_t node);
  void write(std::size_t node, std::span<Tensor> tensors, const Rows& rows, const Lineage& lineage);
  void break_off(std::size_t node, Error error);
  void gather_answers(Driver& driver);
  void let_streams_drift();
  void stop();
  void ignore_inputs(std::size_t node);
  void abandon(std::size_t node);

  const Graph& graph_;
  const Request& request_;
  std::vector<NodeState> nodes_;
  std::vector<EdgeState> edges_;
  std::size_t open_calls_ = 0;
  bool pairs_streams_ = false;  // The wanted outputs come from several decoupled steps.
  bool stopped_ = false;
  std::optional<Error> error_;
};

}  // namespace despina::ensemble
