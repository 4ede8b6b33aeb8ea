#include "ninja/tools/http_server.h"

#include <cctype>
#include <vector>

#include "base/text.h"
#include "platform/poller.h"
#include "platform/socket.h"

namespace headroom {
namespace {

constexpr size_t kMaxConnections = 64;
constexpr size_t kMaxRequestSize = 64 << 10;

// Browsers open connections that they may never use, so no one connection is waited for.
struct Connection {
  Fd socket;
  std::string received;
};

// The Host header without its port, brackets or final dot; empty if there is none.
std::string RequestedHost(std::string_view request) {
  for (std::string_view line : Split(request, "\r\n")) {
    if (Lowercase(TakeUntil(line, ':')) != "host") continue;
    line = Trim(line);
    std::string_view host =
        line.starts_with('[') ? TakeUntil(line, ']').substr(1) : TakeUntil(line, ':');
    if (host.ends_with('.')) host.remove_suffix(1);
    return Lowercase(host);
  }
  return "";
}

std::string Encode(const HttpResponse& response) {
  return Concat("HTTP/1.0 ", response.status,
                "\r\nContent-Type: text/html; charset=utf-8"
                "\r\nContent-Security-Policy: default-src 'none'; style-src 'unsafe-inline'"
                "\r\nContent-Length: ",
                response.html.size(), "\r\n\r\n", response.html);
}

}  // namespace

Result<HttpServer> HttpServer::Listen(const std::string& host, uint16_t port) {
  Result<Fd> listener = ListenOn(host, port);
  if (listener.ok()) return HttpServer(*std::move(listener), Lowercase(host));
  return Error{Concat("cannot listen on ", host, ':', port, ": ", listener.error().message)};
}

uint16_t HttpServer::port() const { return PortOf(listener_); }

HttpResponse HttpServer::Answer(std::string_view request, const Handler& handler) const {
  if (request.size() > kMaxRequestSize) return {"431 Request Header Fields Too Large"};
  // Any web site can point its own name at this machine, and its scripts could then read our pages.
  const std::string host = RequestedHost(request);
  if (host != "localhost" && host != host_ && host != Lowercase(MachineName()) && !host.empty() &&
      !IsNumericAddress(host)) {
    return {"403 Forbidden",
            "Unknown host name. Use an address, or give the name to --hostname.\n"};
  }
  if (TakeUntil(request, ' ') != "GET") return {"501 Not Implemented"};
  return handler(TakeUntil(request, ' '));
}

void HttpServer::Serve(const Handler& handler) const {
  std::vector<Connection> connections;
  for (;;) {
    Poller poller;
    for (const Connection& open : connections) poller.Add(open.socket.get());
    poller.Add(listener_.get());
    poller.Wait(60s);
    for (size_t i = 0; i < connections.size(); ++i) {
      if (!poller.ready(i)) continue;
      auto& [socket, request] = connections[i];
      if (const std::string more = ReceiveSome(socket); !more.empty()) {
        request += more;
        if (!Contains(request, "\r\n\r\n") && request.size() <= kMaxRequestSize) continue;
        SendAll(socket, Encode(Answer(request, handler)));
      }
      socket = Fd();
    }
    std::erase_if(connections, [](const Connection& open) { return !open.socket.valid(); });

    Fd accepted = AcceptIfWaiting(listener_);
    if (accepted.valid()) connections.push_back({std::move(accepted)});
    if (connections.size() > kMaxConnections) connections.erase(connections.begin());
  }
}

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || Contains("-._/", {&c, 1})) {
      encoded += c;
    } else {
      encoded += PercentEscape(c);
    }
  }
  return encoded;
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const bool is_escape = text.size() >= 3 && text[0] == '%';
    const auto byte = is_escape ? ParseInteger<uint8_t>(text.substr(1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[0];
    text.remove_prefix(byte ? 3 : 1);
  }
  return decoded;
}

}  // namespace headroom
