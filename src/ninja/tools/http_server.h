#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

struct HttpResponse {
  std::string_view status = "200 OK";
  std::string html;
};

// Just enough HTTP to show pages to a browser: GET, one request for each connection, one thread.
class HttpServer {
 public:
  // Takes the path and query, still percent-encoded.
  using Handler = std::function<HttpResponse(std::string_view resource)>;

  // An empty host is every interface, and port zero is any free one.
  static Result<HttpServer> Listen(const std::string& host, uint16_t port);

  uint16_t port() const;

  // Never returns. Requests that are addressed to some other host are refused.
  [[noreturn]] void Serve(const Handler& handler) const;

 private:
  HttpServer(Fd listener, std::string host)
      : listener_(std::move(listener)), host_(std::move(host)) {}
  HttpResponse Answer(std::string_view request, const Handler& handler) const;

  Fd listener_;
  std::string host_;
};

std::string PercentEncoded(std::string_view text);
std::string PercentDecoded(std::string_view text);

}  // namespace headroom
