#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>

namespace despina::repository {

/// Makes calls that touch the same models wait for each other. Safe to call from any thread.
class Claims {
 public:
  using Names = std::set<std::string>;

  /// One call's hold on some names.
  class Claim {
   public:
    explicit Claim(Claims& claims) : claims_(claims) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { release(); }

    bool covers(const Names& names) const;

    /// Lets go, and then takes its old names and `names` all at once, so that no two calls can each hold
    /// what the other waits for. Gives false, and holds nothing, after `stop`.
    bool widen(Names names, const std::stop_token& stop);

   private:
    void release();

    Claims& claims_;
    Names held_;
  };

  /// Until no name is held.
  void wait();

 private:
  std::mutex mutex_;
  std::condition_variable_any released_;
  Names taken_;  // Guarded by `mutex_`.
};

}  // namespace despina::repository
