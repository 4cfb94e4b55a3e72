#pragma once

#include <future>

#include "registry/server/replica_context.h"
#include "registry/server/term.h"

namespace slicewatch {

// Loads a Term for each Leadership, and destroys the Term when the Leadership ends.
class TermManager {
 public:
  // On SQLite, loads the first Term synchronously.
  explicit TermManager(ReplicaContext& context);

  // Returns null while this registry is a standby or is loading the store.
  Term* get_term() const { return term_.get(); }
  // Returns the Leadership of the current or loading Term, or null.
  const SharedLeadership& get_leadership() const { return leadership_; }

  // Loads a Term in the background. Requires that `get_leadership` returns null.
  void start_loading(const SharedLeadership& leadership);
  // Destroys a Term whose Leadership has ended. On SQLite, also starts loading the next Term.
  void check_leadership();
  // Stores the digests of the secret files, and revokes the secrets that were replaced. Does nothing without a Term.
  void store_secret_digests();

 private:
  void finish_loading(const SharedLeadership& leadership, std::future<LeaderState>& result);
  void start_term(LeaderState leader_state);

  ReplicaContext& context_;
  SharedLeadership leadership_;
  std::shared_ptr<Term> term_;
  Digests stored_secret_digests_;
  bool was_serving_ = false;
  BackgroundExecutor cleanup_thread_;  // destroys ended terms, whose last commit may take until its timeout
};

}  // namespace slicewatch
