#include "server/resolve/tune_dispatcher.h"

#include <algorithm>

#include "tuning/family/offer.h"

namespace hone::server {

DaemonTune::Order OrderFor(const CheckedQuery& query, std::string requested_by) {
  return {.instance = query.instance,
          .options = {.level = query.level},
          .requested_by = std::move(requested_by),
          .user = query.user,
          .asked = query.asked,
          .any_card = query.any_card};
}

// Another caller's tune may be of a lower level, or be cut short. Ours then follows it.
Status TuneDispatcher::TuneKey(const CheckedQuery& query, const TuneOptions& options, bool force,
                               const storage::VerdictPtr& before, const Caller& caller) {
  const ProblemInstance& instance = query.instance;
  const bool hurried = options.budget.time || options.budget.evaluations;
  while (true) {
    DaemonTune::Order order = OrderFor(query, caller.name());
    order.options = options;
    order.force = force;
    if (!force) {
      order.needless = [this, instance, before, level = options.level] {
        const storage::VerdictPtr now = finder_.Exact(instance);
        return now != before && Covers(now, level);
      };
    }
    bool began = false;
    HONE_RETURN_IF_ERROR(
        scheduler_.Wait(TaskFor(query.device, std::move(order)), false, caller, began));
    const storage::VerdictPtr now = finder_.Exact(instance);
    if (now && (began || hurried || Covers(now, options.level))) return OkStatus();
  }
}

StatusOr<Resolution> TuneDispatcher::TuneBucket(const CheckedQuery& query, const Caller& caller) {
  // Nothing that a neighbour's tune ranks may be eligible here; then this problem gets its own.
  for (bool any_in_bucket = true;; any_in_bucket = false) {
    bool began = false;
    const Status status = scheduler_.Wait(TaskFor(query, caller), any_in_bucket, caller, began);
    if (std::optional<Resolution> found = finder_.Find(query)) {
      if (found->source == v1::SOURCE_CACHE) found->source = v1::SOURCE_TUNED;
      return *std::move(found);
    }
    if (absl::IsCancelled(status) || status == Stopping()) return status;
    if (!status.ok() && (began || !any_in_bucket)) return status;
  }
}

Status TuneDispatcher::TuneBucketLater(const CheckedQuery& query, const Caller& caller) {
  return scheduler_.Enqueue(TaskFor(query, caller), true, Scheduler::Urgency::kBackground);
}

Status TuneDispatcher::Retune(DaemonTune::Order order, const storage::VerdictPtr& replaced,
                              const v1::Device& device, Scheduler::Urgency urgency) {
  order.needless = [this, key = order.instance.key().id(), replaced] {
    return parts_.store.Latest(key) != replaced;
  };
  return scheduler_.Enqueue(TaskFor(device, std::move(order)), false, urgency);
}

void TuneDispatcher::RetuneIfProvisional(const ProblemInstance& instance, const v1::Problem& asked,
                                         const v1::Device& device) {
  const storage::VerdictPtr verdict = finder_.Exact(instance);
  // A client's is measured again by the next client that asks while the device is free.
  if (config_.frozen || !verdict || !WorthRetuning(verdict->Head()) ||
      instance.key().measured_by() == kMeasuredByClient)
    return;
  const v1::Verdict whole = verdict->Whole();
  // With a full queue, the next request tries again.
  Retune({.instance = instance,
          .options = {.level = whole.level()},
          .requested_by = whole.requested_by(),
          .asked = asked},
         verdict, device, Scheduler::Urgency::kWhenIdle)
      .IgnoreError();
}

Scheduler::Task TuneDispatcher::TaskFor(const CheckedQuery& query, const Caller& caller, bool exact,
                                        const Budget& budget) {
  DaemonTune::Order order = OrderFor(query, caller.name());
  order.options.budget = budget;
  order.needless = [this, exact, instance = query.instance, device = &query.device,
                    constraints = query.constraints, level = query.level] {
    return exact ? finder_.Exact(instance) != nullptr
                 : finder_.Find({instance, *device, constraints, instance.problem(), {}, level, {}})
                       .has_value();
  };
  return TaskFor(query.device, std::move(order));
}

Scheduler::Task TuneDispatcher::TaskFor(const v1::Device& device, DaemonTune::Order order) {
  Scheduler::Task task{.key = order.instance.key().id(),
                       .bucket = BucketOf(order.instance, order.options.level),
                       .devices = parts_.resources.devices.EqualTo(device),
                       .client = order.requested_by,
                       .work = {},
                       .then = [this, instance = order.instance, asked = order.asked,
                                &device] { RetuneIfProvisional(instance, asked, device); },
                       .label = order.instance.label(),
                       .owner = order.instance.key().owner(),
                       .user = order.user};
  if (order.any_card) {
    const auto& preferred = parts_.resources.devices.all().preferred();
    std::ranges::copy_if(
        task.devices, std::back_inserter(task.stand_ins),
        [&](const std::string& id) { return std::ranges::count(preferred, id) > 0; });
  }
  if (device.environment().kind() == v1::DEVICE_KIND_MACHINE && !order.lease) {
    const CheckedQuery query{.instance = order.instance,
                             .device = device,
                             .constraints = v1::Constraints::default_instance(),
                             .asked = v1::Problem::default_instance(),
                             .job = {},
                             .level = order.options.level,
                             .user = order.user,
                             .trial = true};
    const Caller caller{.name = [name = order.requested_by] { return name; },
                        .has_left = [this] { return stopping_.IsSet(); },
                        .on_progress = {},
                        .user = order.user};
    order.new_measurer = [=, this] { return new_placement_measurer_(query, caller); };
  }
  task.work =
      std::bind_front(&DaemonTune::Run, std::make_shared<DaemonTune>(std::move(order), parts_));
  return task;
}

}  // namespace hone::server
