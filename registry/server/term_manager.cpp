#include "registry/server/term_manager.h"

#include "os/log.h"
#include "registry/server/store_identity.h"
#include "registry/store/revocations.h"

namespace slicewatch {

TermManager::TermManager(ReplicaContext& context) : context_(context) {
  check_same_store(context.settings);
  if (!is_last_used_store(context.settings)) context.watermark.clear_sequence();
  if (!context.etcd) {
    leadership_ = std::make_shared<Leadership>();
    start_term(load_leader_state(context.settings, leadership_, nullptr, context.watermark));
  }
  context.loop.schedule_periodic(Liveness::kTickInterval, [this] { check_leadership(); });
}

void TermManager::check_leadership() {
  if (term_ && term_->get_leadership().has_ended()) {
    log_warning("{}", context_.etcd ? "no longer leading" : "a backup has been restored");
    term_->end_leadership();
    cleanup_thread_.post([ended_term = std::exchange(term_, nullptr)]() mutable { ended_term.reset(); });
    was_serving_ = false;
  }
  if (leadership_ && leadership_->has_ended()) leadership_.reset();
  if (!context_.etcd && !leadership_) start_loading(std::make_shared<Leadership>());
  if (context_.etcd && term_ && term_->get_leadership().can_serve(get_monotonic_time()) != was_serving_) {
    was_serving_ = !was_serving_;
    was_serving_ ? log_info("leading, with {}", format_count(term_->get_state().get_fleet().size(), "host"))
                 : log_warning("not serving requests until etcd confirms that this registry is the leader");
  }
}

void TermManager::start_loading(const SharedLeadership& leadership) {
  leadership_ = leadership;
  // The future carries the result or the exception to the event loop.
  const auto result = std::make_shared<std::future<LeaderState>>(
      std::async(std::launch::deferred, load_leader_state, context_.settings, leadership, context_.etcd.get(),
                 std::ref(context_.watermark)));
  context_.loader_thread.post([this, &loop = context_.loop, leadership, result] {
    result->wait();
    loop.post([this, leadership, result] { finish_loading(leadership, *result); });
  });
}

void TermManager::finish_loading(const SharedLeadership& leadership, std::future<LeaderState>& result) {
  try {
    LeaderState leader_state = result.get();
    if (!leadership->has_ended()) start_term(std::move(leader_state));
  } catch (const FatalStoreError&) {
    throw;
  } catch (const std::runtime_error& error) {
    context_.set_store_error(fmt::format("cannot take over as the leader: {}", error.what()));
    // Resigns, so that any registry can retry.
    context_.loop.schedule_after(std::chrono::seconds(1), [leadership] { leadership->end(); });
  }
}

void TermManager::start_term(LeaderState leader_state) {
  stored_secret_digests_ = leader_state.credentials.secret_digests;
  context_.install_credentials(std::move(leader_state.credentials));
  leader_state.state->get_fleet().set_config(context_.settings.fleet_config, get_monotonic_time());
  term_ = std::make_shared<Term>(context_.loop, std::move(leader_state), context_.tokens, context_.identity);
  context_.store_error.clear();
  context_.file_error.clear();
  store_secret_digests();
}

void TermManager::store_secret_digests() {
  if (!term_) return;
  context_.try_file_operation([this] {
    WriteBatch changes =
        revoke_replaced_secrets(stored_secret_digests_, read_secret_files(context_.settings.state_dir));
    for (const auto& [name, digest] : changes.secret_digests) stored_secret_digests_[name] = digest;
    term_->get_writer().add_changes(std::move(changes));
  });
}

}  // namespace slicewatch
