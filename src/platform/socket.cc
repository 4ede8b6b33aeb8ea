#include "platform/socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"
#include "platform/file.h"

namespace headroom {

Result<Fd> ListenOn(const std::string& host, uint16_t port) {
  const addrinfo hints = {.ai_flags = AI_PASSIVE,
                          .ai_family = Contains(host, ":") ? AF_INET6 : AF_INET,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(host.empty() ? nullptr : host.c_str(),
                                 std::to_string(port).c_str(), &hints, &found);
  if (code != 0) return Error{::gai_strerror(code)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, ::freeaddrinfo);

  Fd listener(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (!listener.valid() ||
      ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(listener.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return Error{ErrnoText()};
  }
  return listener;
}

uint16_t PortOf(const Fd& listener) {
  sockaddr_in6 address{};  // IPv4 keeps the port at the same offset.
  socklen_t size = sizeof address;
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Fd AcceptIfWaiting(const Fd& listener) {
  return Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

std::string ReceiveSome(const Fd& socket) {
  std::string bytes(4096, '\0');
  bytes.resize(std::max<ssize_t>(0, ::recv(socket.get(), bytes.data(), bytes.size(), 0)));
  return bytes;
}

void SendAll(const Fd& socket, std::string_view bytes) {
  constexpr timeval kPatience = {.tv_sec = 5};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience);
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool IsNumericAddress(const std::string& host) {
  in6_addr address{};
  return ::inet_pton(Contains(host, ":") ? AF_INET6 : AF_INET, host.c_str(), &address) == 1;
}

std::string MachineName() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace headroom
