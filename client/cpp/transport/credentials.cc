#include "client/cpp/transport/credentials.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/unix_socket.h"
#include "config/secrets.h"

namespace hone::internal {
namespace {

StatusOr<std::string> TokenOf(const Config& config) {
  std::string token = config.token;
  if (token.empty() && !config.token_file.empty()) {
    HONE_ASSIGN_OR_RETURN(token, ReadSettingsFile("client.token_file", config.token_file));
  }
  absl::StripAsciiWhitespace(&token);
  if (!std::ranges::all_of(token, absl::ascii_isgraph))
    return BadInput("a token is one word of ASCII characters");
  return token;
}

}  // namespace

StatusOr<ClientCredentials> CredentialsFor(const Config& config, const std::string& address) {
  ClientCredentials credentials{grpc::InsecureChannelCredentials(), ""};
  if (UnixSocketPath(address)) return credentials;
  HONE_ASSIGN_OR_RETURN(credentials.token, TokenOf(config));
  if (config.insecure && config.authority.empty()) return credentials;
  if (config.client_certificate.empty() != config.client_key.empty())
    return BadInput("client.certificate and client.key go together");
  grpc::SslCredentialsOptions tls;
  HONE_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPem("client.authority", config.authority));
  HONE_ASSIGN_OR_RETURN(tls.pem_cert_chain,
                        ReadPem("client.certificate", config.client_certificate));
  HONE_ASSIGN_OR_RETURN(tls.pem_private_key, ReadPem("client.key", config.client_key));
  credentials.channel = grpc::SslCredentials(tls);
  return credentials;
}

}  // namespace hone::internal
