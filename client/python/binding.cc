// The C functions that hone/_native.py calls through ctypes, so one build serves every Python.
// Messages cross as protobuf's JSON. Each function returns an absl::StatusCode, and leaves its
// result or its error's message where hone_text finds it.
#include <google/protobuf/util/json_util.h>

#include "client/cpp/client.h"
#include "client/formats/workload.h"

namespace hone {
namespace {

namespace json = google::protobuf::util;

std::string& LastText() {
  thread_local std::string text;
  return text;
}

template <typename Body>
int Guarded(const Body& body) noexcept {
  try {
    const Status status = body();
    if (!status.ok()) LastText() = MessageOf(status);
    return status.raw_code();
  } catch (const std::exception& error) {
    LastText() = error.what();
    return static_cast<int>(Code::kInternal);
  }
}

template <typename Message>
StatusOr<Message> FromJson(const char* text) {
  Message message;
  const auto status = json::JsonStringToMessage(text, &message);
  if (!status.ok()) return BadInput("{}", status.ToString());
  return message;
}

template <typename Message>
Status Give(const StatusOr<Message>& message) {
  HONE_RETURN_IF_ERROR(message.status());
  json::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  LastText().clear();
  const auto status = json::MessageToJsonString(*message, &LastText(), options);
  return status.ok() ? OkStatus() : absl::InternalError(status.ToString());
}

}  // namespace

extern "C" {

const char* hone_text() { return LastText().c_str(); }

// `server` may be empty.
int hone_connect(const char* server, Client** client) {
  return Guarded([&] {
    ConfigSources sources;
    if (*server != '\0') sources.settings.push_back(fmt::format("server.address={}", server));
    HONE_ASSIGN_OR_RETURN(const Config config, LoadConfig(sources));
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<Client> connected, Client::Connect(config));
    *client = connected.release();
    return OkStatus();
  });
}

void hone_disconnect(Client* client) { delete client; }

int hone_parse_problem(const char* text) {
  return Guarded([&] { return Give(ParseProblem(text)); });
}

int hone_tune(const Client* client, const char* request) {
  return Guarded([&] {
    HONE_ASSIGN_OR_RETURN(auto parsed, FromJson<v1::TuneRequest>(request));
    v1::Query query = client->connection().QueryFor({});
    query.MergeFrom(parsed.query());
    *parsed.mutable_query() = query;
    return Give(client->connection().Tune(parsed));
  });
}

// A negative `max_workspace_bytes` means any.
int hone_resolve(Client* client, const char* problem, int64_t max_workspace_bytes,
                 bool vendor_libraries, PlanPtr** plan) {
  return Guarded([&] {
    ResolveOptions options{.vendor_libraries = vendor_libraries};
    if (max_workspace_bytes >= 0) options.max_workspace_bytes = max_workspace_bytes;
    HONE_ASSIGN_OR_RETURN(const auto parsed, FromJson<v1::Problem>(problem));
    HONE_ASSIGN_OR_RETURN(const PlanPtr resolved, client->Resolve(parsed, options));
    HONE_RETURN_IF_ERROR(Give<v1::Answer>(resolved->answer()));
    *plan = new PlanPtr(resolved);
    return OkStatus();
  });
}

void hone_release(PlanPtr* plan) { delete plan; }

int hone_launch(const PlanPtr* plan, void* const* tensors, size_t count, void* workspace,
                void* stream) {
  return Guarded([&] { return (*plan)->Launch({tensors, count}, workspace, stream); });
}

}  // extern "C"
}  // namespace hone
