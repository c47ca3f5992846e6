// What the nodes of a fleet share behind their own stores.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "tuning/verdict/bundle.h"

namespace hone::storage {

// Names one measurement of a key.
struct VerdictRef {
  std::string key;
  std::string device;      // See DeviceTag.
  std::string precedence;  // See Precedence.
};

VerdictRef RefOf(const v1::Verdict& verdict);

// Eight hexadecimal digits for a model of device.
std::string DeviceTag(const std::string& model);

// One connection to a shared tier. Not thread-safe. After any failure but kDataLoss, which is about
// one key, open another.
class Tier {
 public:
  virtual ~Tier() = default;

  // The first call gives each key's prevailing verdict, and later ones at least those that are new.
  // Calling it every few seconds also keeps this connection's leases alive.
  virtual StatusOr<std::vector<VerdictRef>> Changes() = 0;

  // The key's prevailing verdict, checked; none if there is none.
  virtual StatusOr<std::optional<Parcel>> Fetch(const std::string& key) = 0;

  // It prevails if it has the highest precedence. Publishing it again changes nothing.
  virtual Status Publish(const Parcel& parcel) = 0;

  // False while another connection has the key's lease. A lease ends with its connection or its
  // process, and when its holder has been silent for `kLeaseSilence`.
  virtual StatusOr<bool> Lease(const std::string& key) = 0;
  virtual Status Release(const std::string& key) = 0;

  // What a job's nodes have agreed on under a name: the first value that any has proposed. An empty
  // proposal only asks, and gets an empty answer if there is none. Jobs and names are hashes.
  virtual StatusOr<std::string> Agree(const std::string& job, const std::string& name,
                                      const std::string& proposal) = 0;

  // Says that the job still runs. Its agreements end once no node has for `kLeaseSilence`.
  virtual Status KeepJob(const std::string& job) = 0;

  static constexpr std::chrono::seconds kLeaseSilence{30};
};

// `target` is libpq's connection string or URI. No message repeats its password.
StatusOr<std::unique_ptr<Tier>> OpenPostgresTier(const std::string& target);

// A folder on a network, in which bundles are renamed into place and never change.
StatusOr<std::unique_ptr<Tier>> OpenFolderTier(const std::filesystem::path& folder);

}  // namespace hone::storage
