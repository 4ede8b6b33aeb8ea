// Just enough TCP for a small server.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

// An empty host is every interface, and port zero is any free one. The error is the reason alone.
Result<Fd> ListenOn(const std::string& host, uint16_t port);
uint16_t PortOf(const Fd& listener);
Fd AcceptIfWaiting(const Fd& listener);

// Waits for some bytes. Empty once the peer has finished or gone.
std::string ReceiveSome(const Fd& socket);
// Gives up if the peer has gone, or stalls for some seconds.
void SendAll(const Fd& socket, std::string_view bytes);

bool IsNumericAddress(const std::string& host);  // IPv4, or IPv6 without brackets.
std::string MachineName();

}  // namespace headroom
