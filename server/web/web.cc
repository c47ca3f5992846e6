#include "server/web/web.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <httplib.h>

#include <ranges>

#include "base/hash.h"
#include "embedded/dashboard.h"
#include "server/web/metrics.h"

namespace hone::server {
namespace {

using httplib::Request;
using httplib::Response;

constexpr size_t kWebThreads = 8;  // A browser opens six connections.
constexpr size_t kShownVerdicts = 200;

User Onlooker() { return {.name = "(the web)", .role = Role::kRead, .own = false}; }

class Listening {
 public:
  Listening() {
    server_.new_task_queue = [] { return new httplib::ThreadPool(kWebThreads); };
    // The library's own options would let two daemons share a port.
    server_.set_socket_options([](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    server_.set_payload_max_length(0).set_keep_alive_max_count(1).set_keep_alive_timeout(1);
  }
  ~Listening() { server_.stop(); }

  httplib::Server* operator->() { return &server_; }

  Status Start(const char* setting, const std::string& host, int port) {
    if (!server_.bind_to_port(host, port)) {
      return Error(Code::kFailedPrecondition,
                   "{}: cannot listen on {}:{}: it is in use, or not an address of this machine",
                   setting, host, port);
    }
    ended_ = std::async(std::launch::async, [this] { server_.listen_after_bind(); });
    // Stopping it sooner would have no effect.
    while (!server_.is_running() &&
           ended_.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    }
    return OkStatus();
  }

 private:
  httplib::Server server_;
  std::future<void> ended_;
};

std::string JsonOf(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  std::string text;
  return google::protobuf::util::MessageToJsonString(message, &text, options).ok() ? text : "null";
}

const char* TypeOf(const std::string& file) {
  if (file.ends_with(".js")) return "text/javascript";
  return file.ends_with(".css") ? "text/css" : "text/html";
}

// Another site's page can reach this port under a name of its own that resolves to loopback.
bool NamesLoopback(const std::string& host) {
  const std::string name =
      host.substr(0, host.find(':', host.starts_with('[') ? host.find(']') : 0));
  return name == "localhost" || name == "127.0.0.1" || name == "[::1]";
}

// It is in no cookie, which a browser would also send to other users' ports. Comparing hashes keeps
// the time from telling how much of a guess is right.
bool HasToken(const Request& request, const std::string& token) {
  return Hash(request.get_param_value("token")) == Hash(token);
}

// The newest of those whose problem, device or winner has each of the words.
std::string SearchJson(Core& core, const std::string& query) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(query), ' ', absl::SkipEmpty());
  const std::vector<std::string> keys =
      core.admin().List(Onlooker(), "", [&](const v1::Verdict& head) {
        const std::string text = absl::AsciiStrToLower(
            fmt::format("{} {} {}", head.label(), head.key().environment().model(),
                        head.ranking(0).strategy().name()));
        return std::ranges::all_of(
            words, [&](const std::string& word) { return absl::StrContains(text, word); });
      });
  std::vector<std::string> shown;
  for (const std::string& key : keys | std::views::reverse | std::views::take(kShownVerdicts)) {
    if (const storage::VerdictPtr verdict = core.store().Peek(key).verdict)
      shown.push_back(JsonOf(verdict->Head()));
  }
  return fmt::format(R"({{"matches":{},"verdicts":[{}]}})", keys.size(), fmt::join(shown, ","));
}

std::optional<std::string> VerdictJson(Core& core, const std::string& key) {
  const storage::VerdictPtr verdict = core.store().Latest(key);
  if (!verdict || !Onlooker().Sees(verdict->Head().key().owner())) return std::nullopt;
  v1::Entry entry;
  *entry.mutable_verdict() = verdict->Whole();
  for (v1::Trial& trial : core.store().Trials(key)) *entry.add_trials() = std::move(trial);
  return JsonOf(entry);
}

}  // namespace

StatusOr<WebServer> ServeMetrics(Core& core, const std::string& address) {
  const auto web = std::make_shared<Listening>();
  (*web)->Get("/healthz", [](const Request&, Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  (*web)->Get("/metrics", [&core](const Request&, Response& response) {
    response.set_content(MetricsText(core.Stats(Onlooker()), core.Activity(Onlooker())),
                         "text/plain; version=0.0.4");
  });
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  HONE_ASSIGN_OR_RETURN(const int64_t port, ParseCount(address.substr(colon + 1)));
  HONE_RETURN_IF_ERROR(web->Start("observe.metrics", host, static_cast<int>(port)));
  return WebServer(web);
}

StatusOr<WebServer> ServeDashboard(Core& core, int port) {
  const auto web = std::make_shared<Listening>();
  (*web)->set_default_headers(
      {{"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
       {"X-Content-Type-Options", "nosniff"},
       {"Referrer-Policy", "no-referrer"},
       {"Cache-Control", "no-store"}});
  (*web)->set_pre_routing_handler([&core](const Request& request, Response& response) {
    using Handling = httplib::Server::HandlerResponse;
    if (!NamesLoopback(request.get_header_value("Host"))) {
      response.status = 403;
    } else if (request.path.starts_with("/api/") && !HasToken(request, core.dashboard_token())) {
      response.status = 401;
    } else {
      return Handling::Unhandled;
    }
    return Handling::Handled;
  });
  for (const auto& [path, text] : embedded::Sources()) {
    const std::string name = std::filesystem::path(path).filename();
    const char* const type = TypeOf(name);
    (*web)->Get(name == "index.html" ? "/" : "/" + name,
                [type, text = text](const Request&, Response& response) {
                  response.set_content(text, type);
                });
  }
  (*web)->Get("/api/status", [&core](const Request&, Response& response) {
    response.set_content(
        fmt::format(R"({{"stats":{},"activity":{}}})", JsonOf(core.Stats(Onlooker())),
                    JsonOf(core.Activity(Onlooker()))),
        "application/json");
  });
  (*web)->Get("/api/verdicts", [&core](const Request& request, Response& response) {
    response.set_content(SearchJson(core, request.get_param_value("q")), "application/json");
  });
  (*web)->Get("/api/verdict", [&core](const Request& request, Response& response) {
    const std::optional<std::string> json = VerdictJson(core, request.get_param_value("key"));
    response.status = json ? 200 : 404;
    response.set_content(json.value_or("null"), "application/json");
  });
  HONE_RETURN_IF_ERROR(web->Start("observe.dashboard", "127.0.0.1", port));
  return WebServer(web);
}

}  // namespace hone::server
