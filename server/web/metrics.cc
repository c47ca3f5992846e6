#include "server/web/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace hone::server {
namespace {

// One scrape's values. Those with the same name and labels add up.
class Scrape {
 public:
  void Count(const std::string& name, const char* help, auto value,
             const prometheus::Labels& labels = {}) {
    Add(prometheus::BuildCounter(), name + "_total", help, static_cast<double>(value), labels);
  }
  void Show(const std::string& name, const char* help, auto value,
            const prometheus::Labels& labels = {}) {
    Add(prometheus::BuildGauge(), name, help, static_cast<double>(value), labels);
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(registry_.Collect()); }

 private:
  void Add(auto builder, const std::string& name, const char* help, double value,
           const prometheus::Labels& labels) {
    builder.Name("hone_" + name).Help(help).Register(registry_).Add(labels).Increment(value);
  }

  prometheus::Registry registry_;
};

void AddOperation(const v1::OperationStats& row, Scrape& scrape) {
  const prometheus::Labels labels = {
      {"operation", row.family() == "builtin" ? row.operation() : row.family()},
      {"model", row.device()}};
  scrape.Count("hits", "Requests that a stored verdict answered.", row.hits(), labels);
  scrape.Count("misses", "Requests that no stored verdict answered.", row.misses(), labels);
  scrape.Count("tunes", "Tunes that ended with a verdict.", row.tunes(), labels);
  scrape.Count("tune_seconds", "The time that those took.", row.tune_seconds(), labels);
  scrape.Count("saved_seconds", "The tuning that hits were spared.", row.saved_seconds(), labels);
  scrape.Count("gained_seconds", "The run time that routed calls have gained.",
               row.gained_seconds(), labels);
}

void AddDevice(const v1::DeviceActivity& device, Scrape& scrape) {
  const prometheus::Labels labels = {{"device", device.id()}, {"model", device.model()}};
  scrape.Show("device_memory_bytes", "All its memory.", device.memory_bytes(), labels);
  scrape.Show("device_throttled", "1 if heat or power slows it.", device.throttled(), labels);
  if (device.has_busy()) scrape.Show("device_busy", "1 if work runs on it.", device.busy(), labels);
  if (device.has_free_bytes())
    scrape.Show("device_free_bytes", "Its free memory.", device.free_bytes(), labels);
}

}  // namespace

std::string MetricsText(const v1::GetStatsResponse& stats,
                        const v1::GetActivityResponse& activity) {
  Scrape scrape;
  for (const v1::OperationStats& row : stats.operations()) AddOperation(row, scrape);
  for (const v1::DeviceActivity& device : activity.devices()) AddDevice(device, scrape);
  scrape.Count("trials", "Trials measured.", stats.trials());
  scrape.Count("compiles", "Modules compiled.", stats.compiles());
  scrape.Count("executions", "Execute calls completed.", stats.executions());
  scrape.Count("refusals", "Calls refused for who made them.", stats.refusals());
  scrape.Count("evictions", "Verdicts that the size cap has removed.", stats.evicted());
  scrape.Show("verdicts", "Keys that have a verdict.", stats.verdicts());
  scrape.Show("queued_tunes", "Tunes that are queued or running.", stats.queued());
  scrape.Show("workers", "Worker processes.", stats.workers());
  scrape.Show("store_bytes", "What the store's contents take.", stats.store_bytes());
  scrape.Show("store_ok", "1 if results are being saved.", stats.store_error().empty());
  scrape.Show("uptime_seconds", "Since the daemon started.", stats.uptime_seconds());
  if (!stats.fleet().empty()) {
    scrape.Show("fleet_ok", "1 if the shared tier is in reach.", stats.fleet_error().empty());
    scrape.Count("fleet_received", "Verdicts taken from it.", stats.received());
    scrape.Count("fleet_published", "Verdicts given to it.", stats.published());
  }
  return scrape.Text();
}

}  // namespace hone::server
