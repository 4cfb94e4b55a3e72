#pragma once

#include "registry/store/etcd_layout.h"
#include "registry/store/leadership.h"
#include "registry/store/store.h"

namespace slicewatch {

// The store must be loaded before the first commit.
std::unique_ptr<Store> open_etcd_store(EtcdClient etcd, SharedLeadership leadership);

// Throws FatalStoreError if the stored format is not supported.
ControlSnapshot read_control_snapshot(EtcdClient& etcd, Millis timeout);
// Visits the records with `key_prefixes` as they were between two commits, without needing leadership. The empty prefix
// selects all records, including the commit record.
void read_etcd_records(EtcdClient& etcd, const std::vector<std::string>& key_prefixes, const Store::Visitor& visit);

}  // namespace slicewatch
