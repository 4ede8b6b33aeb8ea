// Messages between processes of one user, over a Unix socket.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

class Connection {
 public:
  struct Received {
    std::string bytes;
    pid_t sender = 0;  // As the kernel says, in our own pid namespace. Zero at the calling end.
  };

  Connection() = default;
  // Not open unless a process of this user listens there.
  static Connection To(const std::string& path);

  bool open() const { return socket_.valid(); }
  int fd() const { return socket_.get(); }
  pid_t peer() const { return peer_; }  // The process that connected, or listened.

  // A failure shows in Receive, as the end of the connection.
  void Send(std::string_view bytes) const;
  // The next message, if the whole of it has come. It never waits, and closes at the end.
  std::optional<Received> Receive();

 private:
  friend class Listener;
  explicit Connection(Fd socket);

  Fd socket_;
  pid_t peer_ = 0;
  std::string partial_;
};

// This process's socket. It lies in a folder that no other user can enter, under a name that
// follows from our pid, so that descendants can find it even without an environment.
class Listener {
 public:
  static Result<Listener> Open();
  // The socket of our nearest ancestor that has one; else not open.
  static Connection CallAncestor();

  Listener(Listener&&) = default;
  ~Listener();

  const std::string& path() const { return path_; }
  int fd() const { return socket_.get(); }
  // Nothing if no call waits. One that cannot be taken, for lack of descriptors, is hung up on.
  std::optional<Connection> Accept();

 private:
  Listener(Fd socket, std::string path) : socket_(std::move(socket)), path_(std::move(path)) {}

  Fd socket_;
  Fd spare_;
  std::string path_;
};

}  // namespace headroom
