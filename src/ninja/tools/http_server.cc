#include "ninja/tools/http_server.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <array>
#include <cctype>
#include <memory>
#include <vector>

#include "base/text.h"
#include "platform/file.h"

namespace headroom {
namespace {

constexpr size_t kMaxConnections = 64;
constexpr size_t kMaxRequestSize = 64 << 10;
constexpr timeval kSendTimeout = {.tv_sec = 5};

// Browsers open connections that they may never use, so no one connection is waited for.
struct Connection {
  Fd socket;
  std::string received;
};

HttpResponse Answer(std::string_view request, const HttpServer::Handler& handler) {
  if (request.size() > kMaxRequestSize) return {"431 Request Header Fields Too Large"};
  if (TakeUntil(request, ' ') != "GET") return {"501 Not Implemented"};
  return handler(TakeUntil(request, ' '));
}

void Send(const Fd& socket, const HttpResponse& response) {
  const std::string message =
      Concat("HTTP/1.0 ", response.status,
             "\r\nContent-Type: text/html; charset=utf-8"
             "\r\nContent-Security-Policy: default-src 'none'; style-src 'unsafe-inline'"
             "\r\nContent-Length: ",
             response.html.size(), "\r\n\r\n", response.html);
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kSendTimeout, sizeof kSendTimeout);
  // This blocks until all is sent. If it stops short, the reader has gone or stalled.
  send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

// Reads what has arrived, and answers and closes once the request is whole.
void Advance(Connection& connection, const HttpServer::Handler& handler) {
  std::array<char, 4096> buffer{};
  const ssize_t size = recv(connection.socket.get(), buffer.data(), buffer.size(), 0);
  if (size > 0) {
    const std::string& request = connection.received.append(buffer.data(), size);
    if (!Contains(request, "\r\n\r\n") && request.size() <= kMaxRequestSize) return;
    Send(connection.socket, Answer(request, handler));
  }
  connection.socket = Fd();
}

}  // namespace

Result<HttpServer> HttpServer::Listen(const std::string& host, uint16_t port) {
  const auto failure = [&](std::string_view reason) {
    return Error{Concat("cannot listen on ", host, ':', port, ": ", reason)};
  };
  const addrinfo hints = {.ai_flags = AI_PASSIVE,
                          .ai_family = Contains(host, ":") ? AF_INET6 : AF_INET,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = getaddrinfo(host.empty() ? nullptr : host.c_str(), std::to_string(port).c_str(),
                               &hints, &found);
  if (code != 0) return failure(gai_strerror(code));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);

  Fd listener(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (!listener.valid() ||
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return failure(ErrnoText());
  }
  return HttpServer(std::move(listener));
}

uint16_t HttpServer::port() const {
  sockaddr_in6 address{};  // IPv4 keeps the port at the same offset.
  socklen_t size = sizeof address;
  getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Error HttpServer::Serve(const Handler& handler) const {
  std::vector<Connection> connections;
  for (;;) {
    std::vector<pollfd> watched = {{listener_.get(), POLLIN}};
    for (const Connection& open : connections) watched.push_back({open.socket.get(), POLLIN});
    if (poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR) {
      return {"poll: " + ErrnoText()};
    }
    for (size_t i = 0; i < connections.size(); ++i) {
      if (watched[i + 1].revents != 0) Advance(connections[i], handler);
    }
    std::erase_if(connections, [](const Connection& open) { return !open.socket.valid(); });

    Fd accepted(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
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
