#include "server/worker/worker_main.h"

#include <absl/strings/ascii.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "hone/worker/worker.pb.h"
#include "kernels/compile/nvrtc.h"
#include "kernels/compile/submitted.h"
#include "kernels/compile/toolchain.h"
#include "kernels/measure/energy.h"
#include "kernels/measure/probe.h"
#include "kernels/measure/testbed.h"
#include "server/worker/channel.h"
#include "server/worker/confinement.h"
#include "server/worker/pool.h"
#include "server/worker/serving.h"
#include "tuning/family/plan.h"
#include "tuning/verdict/select.h"

namespace hone::server {
namespace {

class RequestHandler {
 public:
  // Only a confined worker has a folder.
  RequestHandler(const Registry& registry, const std::filesystem::path& folder)
      : folder_(folder), host_code_{registry.AllHostFunctions(), folder}, loader_(host_code_) {}

  Status Handle(const worker::Request& request, UniqueFd attached, worker::Reply& reply) {
    if (!request.device().empty() && !device_) HONE_RETURN_IF_ERROR(OpenDevice(request.device()));
    if (device_) device_->set_rules({request.memory_limit_bytes(), request.memory_reserve_bytes()});
    if (request.has_serving()) return Serve(request, std::move(attached), reply);
    switch (request.action_case()) {
      case worker::Request::kWake: return Wake();
      case worker::Request::kWatch: return Watch(reply);
      case worker::Request::kSurvey: return Survey(request.survey(), reply);
      case worker::Request::kProbe: return ListDevices(reply);
      case worker::Request::kCompile: return CompileModule(request.compile(), reply);
      case worker::Request::kIdentify: return Identify(request.identify(), reply);
      case worker::Request::kOpen: return Open(request.open());
      case worker::Request::kVerify: return Verify(request.verify(), reply);
      case worker::Request::kTime: return Time(request.time(), request.device(), reply);
      case worker::Request::kClose: Close(); return OkStatus();
      default: return BadInput("a request to a worker is empty");
    }
  }

 private:
  Status OpenDevice(const std::string& id) {
    on_cpu_ = kernels::HardwareOf(id) == kernels::kCpuId;
    HONE_ASSIGN_OR_RETURN(device_,
                          on_cpu_ ? kernels::OpenCpu() : kernels::OpenGpu(kernels::HardwareOf(id)));
    return OkStatus();
  }

  Status Serve(const worker::Request& request, UniqueFd attached, worker::Reply& reply) {
    if (!serving_)
      serving_ = std::make_unique<Serving>(*device_, request.device() == kernels::kCpuId,
                                           host_code_, request.serving());
    serving_->LimitPool(request.serving().pool_bytes());
    if (request.has_run()) return serving_->Run(request.run(), std::move(attached), reply);
    if (request.has_hold()) return serving_->Hold(request.hold(), std::move(attached));
    if (request.has_borrow()) return serving_->Borrow(request.borrow());
    HONE_ASSIGN_OR_RETURN(*reply.mutable_loan(), serving_->Lend(request.lend()));
    return OkStatus();
  }

  Status Wake() const {
    if (!on_cpu_ && folder_.empty()) loader_.Wake();  // Callers' code needs no vendor library.
    return OkStatus();
  }

  StatusOr<kernels::Launcher> Load(const worker::Program& program) const {
    return loader_.Load(program.plan(),
                        [&](const std::string& hash) { return program.images().at(hash); });
  }

  static Status ListDevices(worker::Reply& reply) {
    *reply.mutable_devices() = kernels::ProbeDevices();
    for (const std::string& id : kernels::HiddenGpus(reply.devices())) reply.add_hidden(id);
    reply.set_has_driver(kernels::HasDriver());
    return OkStatus();
  }

  static Status Identify(const worker::Identify& request, worker::Reply& reply) {
    HONE_ASSIGN_OR_RETURN(*reply.mutable_version(), kernels::CompilerVersion(request.compiler()));
    return OkStatus();
  }

  Status CompileModule(const worker::Compile& request, worker::Reply& reply) const {
    const SourceFiles files(request.files().begin(), request.files().end());
    if (!folder_.empty()) {
      HONE_ASSIGN_OR_RETURN(*reply.mutable_image(),
                            kernels::CompileSubmitted({request.module(), files, request.device()},
                                                      folder_ / "source"));
      return OkStatus();
    }
    HONE_ASSIGN_OR_RETURN(kernels::Compiled compiled,
                          kernels::Compile(request.module(), files, request.device()));
    reply.set_image(compiled.log.empty() ? std::move(compiled.image)
                                         : WithNotes(std::move(compiled.image), {}, compiled.log));
    return OkStatus();
  }

  Status Open(const worker::Open& request) {
    Close();
    HONE_ASSIGN_OR_RETURN(instruments_, device_->NewInstruments(request.instruments_image()));
    HONE_ASSIGN_OR_RETURN(const kernels::Launcher reference, Load(request.reference()));
    HONE_ASSIGN_OR_RETURN(
        testbed_,
        kernels::Testbed::Open(*device_, *instruments_, request.problem(), reference,
                               {request.checks().begin(), request.checks().end()},
                               request.reference_on_host(),
                               request.has_slab() ? std::optional(request.slab()) : std::nullopt));
    return OkStatus();
  }

  Status Verify(const worker::Verify& request, worker::Reply& reply) {
    StatusOr<kernels::Launcher> candidate = Load(request.program());
    const Status status = candidate.ok() ? testbed_->Verify(*candidate) : candidate.status();
    if (status.ok()) verified_[request.name()] = *std::move(candidate);
    reply.set_unharmed(!absl::IsInternal(status) && testbed_->unharmed());
    return status;
  }

  Status Time(const worker::Time& request, const std::string& device, worker::Reply& reply) {
    std::vector<const kernels::Launcher*> candidates;
    for (const std::string& name : request.names()) candidates.push_back(&verified_.at(name));
    std::vector<const kernels::Launcher*> runs = candidates;
    if (request.lead_in()) runs.insert(runs.begin(), candidates.back());
    HONE_ASSIGN_OR_RETURN(const std::vector<double> times, testbed_->Time(runs, request.warm()));
    reply.mutable_times_us()->Assign(times.end() - std::ssize(candidates), times.end());
    for (size_t i = 0; request.energy() && i < candidates.size(); ++i) {
      HONE_ASSIGN_OR_RETURN(const double joules, kernels::JoulesPerRun(device, *device_, [&] {
                              return testbed_->Run(*candidates[i]);
                            }));
      reply.add_joules(joules);
    }
    return OkStatus();
  }

  Status Watch(worker::Reply& reply) {
    HONE_ASSIGN_OR_RETURN(const bool contended, instruments_->Contended());
    reply.set_contended(contended);
    return OkStatus();
  }

  Status Survey(const worker::Survey& request, worker::Reply& reply) {
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<kernels::Instruments> instruments,
                          device_->NewInstruments(request.instruments_image()));
    HONE_ASSIGN_OR_RETURN(*reply.mutable_ceilings(), instruments->Survey(request.ceilings_image()));
    return OkStatus();
  }

  void Close() {
    serving_.reset();
    verified_.clear();
    testbed_.reset();
    instruments_.reset();
  }

  const std::filesystem::path folder_;
  const kernels::HostCode host_code_;
  kernels::Loader loader_;
  bool on_cpu_ = false;
  std::unique_ptr<kernels::Device> device_;
  std::unique_ptr<Serving> serving_;
  std::unique_ptr<kernels::Instruments> instruments_;
  std::unique_ptr<kernels::Testbed> testbed_;
  std::map<std::string, kernels::Launcher> verified_;
};

// Ends the process and its children as soon as the daemon has gone, even in the middle of a
// candidate.
void ExitWithDaemon(const std::filesystem::path& folder) {
  pollfd channel{.fd = kWorkerChannel, .events = POLLRDHUP, .revents = 0};
  TEMP_FAILURE_RETRY(poll(&channel, 1, -1));
  std::error_code ignored;
  if (!folder.empty()) std::filesystem::remove_all(folder, ignored);
  killpg(getpid(), SIGKILL);
  std::_Exit(0);
}

Duty DutyOf(std::string_view role) {
  if (role.starts_with(kCompilingRole)) return Duty::kCompiling;
  return GpuIdIn(std::string(role)).empty() ? Duty::kRunningOnCpu : Duty::kRunningOnGpu;
}

// Compilers' messages can be megabytes, in any encoding.
std::string Abridged(const Status& status) {
  std::string message = MessageOf(status).substr(0, 1500);
  std::ranges::replace_if(
      message, [](char c) { return c != '\n' && !absl::ascii_isprint(c); }, ' ');
  return message;
}

}  // namespace

void RunWorker(const Registry& registry, std::string_view role) {
  if (DutyOf(role) == Duty::kCompiling) {
    prctl(PR_SET_PDEATHSIG, SIGCONT);  // A compiler that is paused cannot see its channel close.
    // Each compile would otherwise give back, and fault in again, the memory of the last.
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    setpriority(PRIO_PROCESS, 0, 10);  // Timing and the application come first.
  }
  prctl(PR_SET_NAME, "honed-worker");
  const rlimit none{.rlim_cur = 0, .rlim_max = 0};
  setrlimit(RLIMIT_CORE, &none);  // A candidate's crash is an ordinary result.
  worker::Confinement confinement;
  Status confined;
  if (role.ends_with(kConfined)) {
    if (!Receive(kWorkerChannel, confinement).ok()) std::_Exit(0);
    confined = Within("cannot confine a worker, as source.confine asks",
                      Confine(confinement, DutyOf(role)));
  }
  std::thread watcher(ExitWithDaemon, confinement.folder());
  if (role == kCompilingRole) kernels::WakeNvrtc(true);

  RequestHandler handler(registry, confinement.folder());
  while (true) {
    // Waiting in a read, it would also be woken when the daemon takes its reply.
    pollfd channel{.fd = kWorkerChannel, .events = POLLIN, .revents = 0};
    TEMP_FAILURE_RETRY(poll(&channel, 1, -1));
    worker::Request request;
    StatusOr<UniqueFd> attached = Receive(kWorkerChannel, request);
    if (!attached.ok()) break;
    worker::Reply reply;
    const Status status =
        confined.ok() ? handler.Handle(request, *std::move(attached), reply) : confined;
    reply.set_code(status.raw_code());
    reply.set_message(Abridged(status));
    if (!Send(kWorkerChannel, reply).ok()) break;
  }
  shutdown(kWorkerChannel, SHUT_RDWR);
  watcher.join();
  std::_Exit(0);
}

}  // namespace hone::server
