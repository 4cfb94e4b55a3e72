#pragma once

#include "registry/api/api.h"
#include "registry/server/server_identity.h"
#include "registry/store/leadership.h"
#include "registry/store/store_writer.h"
#include "registry/store/watermark.h"

namespace slicewatch {

// The state that a new leader loads from the store.
struct LeaderState {
  SharedLeadership leadership;
  std::unique_ptr<Store> store;
  WriteBatch credentials;  // named tokens, revocations, digests of secrets, and with etcd the secrets
  std::unique_ptr<RegistryState> state;
  WallClock clock;  // decoded the stored times, so it converts them back to the same wall times
};

// Loads the store, which is SQLite if `etcd` is null, and initializes it if it is new. Blocks. Throws StoreError.
LeaderState load_leader_state(const RegistrySettings& settings, const SharedLeadership& leadership,
                              const EtcdClient* etcd, Watermark& watermark);

// One period of leadership: the state that was loaded for it, with its StoreWriter and Api.
class Term {
 public:
  Term(const EventLoop& loop, LeaderState leader_state, TokenTable& tokens, const ServerIdentity& identity)
      : loop_(loop.create_scope()),
        leader_state_(std::move(leader_state)),
        writer_(loop_, get_state(), *leader_state_.store, leader_state_.clock),
        api_(loop_, get_state(), writer_, get_leadership(), tokens, identity, leader_state_.clock) {
    loop_.schedule_periodic(Liveness::kTickInterval, [this] { api_.run_tick(); });
    loop_.schedule_periodic(kRestorePollInterval, [this] { writer_.check_leadership(); });
  }

  // Fails all pending requests. Afterwards, any thread may run the destructor, which waits for a commit in flight.
  void end_leadership() {
    leader_state_.leadership->end();
    loop_.cancel_tasks();
    api_.fail_pending_requests();
    writer_.fail_pending_waiters();
  }

  // Commits the remaining changes and closes the store. Call it after the event loop has stopped.
  void close_store() {
    writer_.commit_remaining_changes();
    leader_state_.store.reset();
  }

  const Leadership& get_leadership() const { return *leader_state_.leadership; }
  RegistryState& get_state() const { return *leader_state_.state; }
  StoreWriter& get_writer() { return writer_; }
  Api& get_api() { return api_; }

 private:
  EventLoop loop_;
  LeaderState leader_state_;
  StoreWriter writer_;
  Api api_;
};

}  // namespace slicewatch
