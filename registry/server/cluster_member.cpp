#include "registry/server/cluster_member.h"

#include <set>

#include "os/log.h"
#include "os/network.h"
#include "registry/server/store_identity.h"
#include "registry/store/etcd_store.h"
#include "registry/store/records.h"

namespace slicewatch {
namespace {

// A registry whose event loop stalls for longer stops renewing its lease.
constexpr std::chrono::seconds kMaxEventLoopStall{10};

std::optional<WriteBatch> read_stored_credentials(EtcdClient etcd) {
  try {
    WriteBatch credentials;
    const Store::Visitor reader = make_record_reader(credentials, WallClock().get_offset(), get_monotonic_time());
    read_etcd_records(etcd, {std::from_range, kCredentialPrefixes}, RecordChecksums().make_verifier(reader));
    return credentials;
  } catch (const StoreError&) {
    // The election reports an unreachable etcd, and the next leader reports a damaged record.
    return std::nullopt;
  }
}

}  // namespace

ClusterMember::ClusterMember(ReplicaContext& context, TermManager& terms)
    : context_(context),
      terms_(terms),
      election_(context.etcd->clone(), {read_hostname(), context.identity.get_local_url()}, CampaignMode::kWait,
                make_election_callbacks()) {
  context.loop.schedule_periodic(Liveness::kTickInterval, [this] { last_tick_time_ = get_monotonic_time(); });
}

Election::Callbacks ClusterMember::make_election_callbacks() {
  auto post_update = [this, sequence = context_.watermark.get_commit().sequence](const ElectionUpdate& update) mutable {
    context_.loop.post([this, update, sequence] { handle_update(update, sequence); });
    sequence = context_.watermark.get_commit().sequence;
  };
  return {.on_update = post_update,
          .is_healthy = [this] { return get_monotonic_time() - last_tick_time_.load() < kMaxEventLoopStall; },
          .get_contacts = [this] { return context_.agent_contacts.get_recent_contacts(get_monotonic_time()); }};
}

void ClusterMember::handle_update(const ElectionUpdate& update, std::int64_t watermark_sequence) {
  if (!update) {
    if (update.error().is_fatal) throw FatalStoreError(update.error().message);
    context_.set_store_error(update.error().message);
    return;
  }
  const ElectionView& view = *update;
  update_watermark(view.commit_record, watermark_sequence);
  if (Term* term = terms_.get_term()) resign_if_isolated(*term, view.standby_contacts);
  if (terms_.get_term() != nullptr || !view.leadership) context_.set_store_error("");
  const std::string leader_name =
      view.leader && view.leader->url.empty() ? "a restore" : view.leader.value_or(ElectionMember()).url;
  if (std::exchange(leader_name_, leader_name) != leader_name && !leader_name.empty() && !view.leadership)
    log_info("standing by for {}", leader_name);
  context_.announce_peers(select_peer_urls(view.members));

  // An ended Term must be destroyed before the next is loaded.
  terms_.check_leadership();
  if (terms_.get_leadership()) return;
  if (view.leadership && !view.leadership->has_ended()) {
    invalidate_credentials();
    isolation_monitor_ = {};
    terms_.start_loading(view.leadership);
  } else if (view.credentials_revision != 0 && view.credentials_revision != credentials_revision_) {
    fetch_credentials(view.credentials_revision);
  }
}

// Lets a standby, too, detect that etcd has been rolled back.
void ClusterMember::update_watermark(const std::string& commit_record, std::int64_t watermark_sequence) {
  CommitRecord commit;
  try {
    if (!commit_record.empty()) commit = CommitRecord::decode(commit_record);
  } catch (const InputError&) {
    // The next commit overwrites the invalid record, or the next leader reports it.
    return;
  }
  if (commit.sequence == watermark_sequence) return;
  if (commit.sequence < watermark_sequence || terms_.get_term() == nullptr)
    check_same_cluster(context_.settings, context_.etcd->get_cluster_id());
  check_no_commit_lost(describe_store(context_.settings), commit.sequence, watermark_sequence);
  context_.watermark.record_commit(commit);
  context_.watermark.start_writeback();
}

void ClusterMember::resign_if_isolated(Term& term, const AgentContacts& standby_contacts) {
  const Millis extension = Millis(context_.settings.etcd.lease_ttl) / 2;
  if (!isolation_monitor_.update_isolation(term.get_state().get_fleet(), standby_contacts, extension,
                                           get_monotonic_time()))
    return;
  log_warning("resigning as the leader: the agents of {} reach a standby but not this registry",
              format_count(standby_contacts.host_count, "host"));
  if (terms_.get_leadership()) terms_.get_leadership()->end();
}

std::vector<std::string> ClusterMember::select_peer_urls(const std::vector<ElectionMember>& members) const {
  std::set<std::string> urls;
  for (const auto& [hostname, url] : members) {
    // A loopback URL is valid only on the member's machine, and cannot be combined with a pin.
    const bool is_loopback = url.starts_with("http://");
    if (url != context_.identity.get_local_url() && is_loopback == context_.settings.listen.is_loopback() &&
        (!is_loopback || hostname == read_hostname()))
      urls.insert(url);
  }
  return {std::from_range, urls};
}

// A standby needs the credentials for TLS, for /metrics, and for the CLI on its machine.
void ClusterMember::fetch_credentials(std::int64_t revision) {
  if (std::exchange(is_fetching_credentials_, true)) return;
  // The loader thread can outlive this object, so it uses only `context`.
  context_.loader_thread.post([this, &context = context_, revision] {
    context.loop.post([this, revision, credentials = read_stored_credentials(context.etcd->clone())] {
      is_fetching_credentials_ = false;
      if (!credentials || terms_.get_leadership()) return;
      check_same_cluster(context_.settings, context_.etcd->get_cluster_id());
      context_.try_file_operation([&] {
        context_.install_credentials(*credentials);
        record_store_in_use(context_.settings, context_.etcd->get_cluster_id());
        credentials_revision_ = revision;
      });
    });
  });
}

}  // namespace slicewatch
