#include "server/worker/module_cache.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "kernels/compile/toolchain.h"
#include "tuning/family/blueprint.h"
#include "tuning/family/plan.h"
#include "tuning/problem/cuda_version.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

constexpr size_t kImageBytes = 64 << 20;  // A thousand kernels or more.

constexpr size_t kMaxPrepared = 256;
constexpr size_t kMaxOutcomes = 4096;
constexpr Seconds kErrorsLast{
    30};  // From preparing to measuring. After that, a header may have come.

constexpr size_t kLongestLog = 600;  // Each of a tune's trials has a copy.

}  // namespace

ModuleCache::ModuleCache(storage::Store& store, WorkerPool& workers, std::string cpu, int compilers,
                         Seconds timeout)
    : store_(store),
      workers_(workers),
      cpu_(std::move(cpu)),
      max_compilers_(compilers),
      timeout_(timeout),
      images_(kImageBytes),
      outcomes_(kMaxOutcomes) {}

void ModuleCache::Prepare(std::vector<v1::Plan> plans, const Target& target) {
  for (v1::Plan& plan : plans) {
    for (const v1::Module* module : ModulesOf(plan))
      Request(RecipeOf(*module, target), *module, target, Need::kSoon);
  }
}

void ModuleCache::CompileAhead(std::vector<v1::Plan> plans, const Target& target) {
  std::set<std::string> missing;
  for (v1::Plan& plan : plans) {
    for (const v1::Module* module : ModulesOf(plan)) {
      const std::string recipe = RecipeOf(*module, target);
      if (2 * missing.size() < max_compilers_ && !store_.ModuleHash(recipe) &&
          missing.insert(recipe).second)
        Request(recipe, *module, target, Need::kPerhaps);
    }
  }
}

bool ModuleCache::Has(v1::Plan plan, const Target& target) const {
  return std::ranges::all_of(ModulesOf(plan), [&](const v1::Module* module) {
    const std::string recipe = RecipeOf(*module, target);
    const std::lock_guard lock(mutex_);
    return store_.ModuleHash(recipe) || !RecentError(recipe).ok();
  });
}

Status ModuleCache::Complete(v1::Plan& plan, const Target& target) {
  for (v1::Module* module : ModulesOf(plan)) {
    std::string recipe = RecipeOf(*module, target);
    std::optional<std::string> hash = store_.ModuleHash(recipe);
    if (!hash) {
      HONE_ASSIGN_OR_RETURN(
          hash,
          StatusOr<std::string>(Request(std::move(recipe), *module, target, Need::kNow).get()));
    }
    module->set_hash(hash.value_or(""));
  }
  return OkStatus();
}

StatusOr<worker::Program> ModuleCache::ProgramOf(v1::Plan plan, const Target& target) {
  worker::Program program;
  const auto gather = [&] {
    HONE_RETURN_IF_ERROR(Complete(plan, target));
    for (const v1::Module* module : ModulesOf(plan)) {
      HONE_ASSIGN_OR_RETURN((*program.mutable_images())[module->hash()], Image(module->hash()));
    }
    return OkStatus();
  };
  Status status = gather();
  for (size_t left = ModulesOf(plan).size(); left > 0 && absl::IsNotFound(status); --left)
    status = gather();
  HONE_RETURN_IF_ERROR(status);
  *program.mutable_plan() = std::move(plan);
  return program;
}

StatusOr<std::string> ModuleCache::Image(const std::string& hash) {
  {
    const std::lock_guard lock(mutex_);
    if (const std::string* image = images_.Find(hash)) return *image;
  }
  HONE_ASSIGN_OR_RETURN(std::string image, store_.ModuleImage(hash));
  const std::lock_guard lock(mutex_);
  images_.Put(hash, image, image.size());
  return image;
}

Seconds ModuleCache::CompileTime(v1::Plan plan, const Target& target) const {
  Seconds total{};
  const std::lock_guard lock(mutex_);
  for (const v1::Module* module : ModulesOf(plan)) {
    if (const Outcome* outcome = outcomes_.Find(RecipeOf(*module, target))) total += outcome->took;
  }
  return total;
}

std::string ModuleCache::CompilerLog(v1::Plan plan, const Target& target) {
  std::string log;
  for (const v1::Module* module : ModulesOf(plan)) {
    if (const std::optional<std::string> hash = store_.ModuleHash(RecipeOf(*module, target)))
      log += CompilerLogOf(Image(*hash).value_or(""));
  }
  log.resize(std::min(log.size(), kLongestLog));
  std::ranges::replace_if(log, [](char c) { return c != '\n' && !absl::ascii_isprint(c); }, ' ');
  return std::string(absl::StripAsciiWhitespace(log));
}

std::string ModuleCache::RecipeOf(const v1::Module& module, const Target& target) const {
  std::string recipe =
      fmt::format("{}{}\nsm_{} nvrtc={} {}\n", module.source(), PairsText(module.constants()),
                  target.environment.compute_capability(), VersionOf(target.environment, "nvrtc"),
                  VersionOf(target.environment, "options"));
  if (!target.code.submission) return Hash(recipe + target.code.ChecksumOn(v1::DEVICE_KIND_GPU));
  return Hash(fmt::format("{}{} {} {} {}\n{}\n{}\n{}\n\n{}", recipe,
                          target.code.submission->files_checksum, NameOf(module.compiler()),
                          VersionOf(target.environment, kernels::ProgramName(module.compiler())),
                          IsForHost(module.compiler()) ? cpu_ : "", Hash(module.prologue()),
                          Hash(module.epilogue()), fmt::join(module.options(), "\n"),
                          fmt::join(module.names(), "\n")));
}

// Needs mutex_.
Status ModuleCache::RecentError(const std::string& recipe) const {
  const Outcome* outcome = outcomes_.Find(recipe);
  const bool recent = outcome != nullptr && absl::IsUnknown(outcome->status) &&
                      Clock::now() - outcome->ended < kErrorsLast;
  return recent ? outcome->status : OkStatus();
}

ModuleCache::FutureHash ModuleCache::Request(std::string recipe, const v1::Module& module,
                                             const Target& target, Need need) {
  const std::lock_guard lock(mutex_);
  if (const auto found = pending_.find(recipe); found != pending_.end()) {
    const auto queued = std::ranges::find(queue_, recipe, &Job::recipe);
    if (queued != queue_.end() && need < queued->need) {
      Job job = std::move(*queued);
      queue_.erase(queued);
      job.need = need;
      Enqueue(std::move(job));
    }
    return found->second;
  }
  Job job{.recipe = std::move(recipe),
          .module = module,
          .code = {target.owner, &target.code},
          .device = target.environment,
          .need = need,
          .hash = {}};
  FutureHash future = job.hash.get_future();
  if (const std::optional<std::string> hash = store_.ModuleHash(job.recipe)) {
    job.hash.set_value(*hash);
    return future;
  }
  if (const Status error = RecentError(job.recipe); !error.ok()) {
    job.hash.set_value(error);
    return future;
  }
  const size_t ahead = std::ranges::upper_bound(queue_, need, {}, &Job::need) - queue_.begin();
  if (need != Need::kNow && ahead >= kMaxPrepared) return {};
  pending_[job.recipe] = future;
  Enqueue(std::move(job));
  return future;
}

void ModuleCache::Enqueue(Job job) {
  const auto place = std::ranges::upper_bound(queue_, job.need, {}, &Job::need);
  queue_.insert(place, std::move(job));
  if (compilers_.size() < std::min(pending_.size(), max_compilers_)) {
    compilers_.emplace_back([this](const std::stop_token& stop) { CompileLoop(stop); });
  }
  queued_.notify_one();
}

// A compile cannot be interrupted, so compiling ahead leaves most cores to whatever is needed next.
bool ModuleCache::MayStart() const {
  return !queue_.empty() &&
         (queue_.front().need != Need::kPerhaps || 4 * running_ < max_compilers_);
}

void ModuleCache::CompileLoop(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return MayStart(); })) {
    Job job = std::move(queue_.front());
    queue_.pop_front();
    ++running_;
    lock.unlock();
    const Clock::time_point start =
        Clock::now() - std::chrono::duration_cast<Clock::duration>(pauser_.paused_for());
    const StatusOr<std::string> image = Compile(job);
    const Status status = WasToldToEnd(image.status())
                              ? image.status()
                              : Within("compiling " + job.module.source(), image.status());
    lock.lock();
    outcomes_.Put(job.recipe, {status, Clock::now() - start - pauser_.paused_for(), Clock::now()});
    --running_;
    queued_.notify_all();
    pending_.erase(job.recipe);
    if (image.ok()) {
      store_.AddModule(job.recipe, *image);
      images_.Put(Hash(*image), *image, image->size());
      job.hash.set_value(Hash(*image));
    } else {
      job.hash.set_value(status);
    }
  }
}

StatusOr<std::string> ModuleCache::Compile(const Job& job) {
  worker::Request request;
  worker::Compile& compile = *request.mutable_compile();
  *compile.mutable_module() = job.module;
  compile.mutable_files()->insert(job.code->sources.begin(), job.code->sources.end());
  *compile.mutable_device() = job.device;
  const StatusOr<worker::Reply> reply =
      workers_.Call(RoleFor(*job.code, kCompilingRole), request, timeout_, -1, &pauser_);
  if (absl::IsInternal(reply.status()))
    return Error(Code::kUnknown, "the compiler crashed, or ran out of memory: {}",
                 MessageOf(reply.status()));
  HONE_RETURN_IF_ERROR(reply.status());
  ++compiles_;
  return reply->image();
}

}  // namespace hone::server
