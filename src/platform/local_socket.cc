#include "platform/local_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "base/text.h"
#include "platform/directory.h"
#include "platform/file.h"
#include "platform/proc_fs.h"

namespace headroom {
namespace {

using MessageLength = uint32_t;  // It precedes each message.

// Not $TMPDIR, which a cleared environment would not know.
constexpr std::array<const char*, 2> kSocketParents = {"/dev/shm", "/tmp"};

std::string SocketFolder(const char* parent) {
  return Concat(parent, "/ninja-headroom-", ::geteuid(), ".sockets");
}

std::string SocketName(pid_t pid) {
  struct stat pids {};
  ::stat("/proc/self/ns/pid", &pids);
  return Concat('/', pids.st_ino, '-', pid);
}

// Calls connect or bind.
bool AtAddress(auto call, const Fd& socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

Connection::Connection(Fd socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  if (peer.uid != ::geteuid()) return;
  socket_ = std::move(socket);
  peer_ = peer.pid;
}

Connection Connection::To(const std::string& path) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return AtAddress(::connect, socket, path) ? Connection(std::move(socket)) : Connection();
}

void Connection::Send(std::string_view bytes) const {
  const auto length = static_cast<MessageLength>(bytes.size());
  std::string frame(reinterpret_cast<const char*>(&length), sizeof length);
  frame += bytes;
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) rest.remove_prefix(static_cast<size_t>(count));
  }
}

std::optional<Connection::Received> Connection::Receive() {
  // It reads no further than the end of a message, so what is left keeps the socket readable.
  for (pid_t sender = 0; open();) {
    MessageLength length = 0;
    if (partial_.size() >= sizeof length) std::memcpy(&length, partial_.data(), sizeof length);
    const size_t missing = sizeof length + length - partial_.size();
    if (missing == 0) return Received{std::exchange(partial_, {}).substr(sizeof length), sender};

    std::array<char, 16384> buffer;  // NOLINT(*member-init): recvmsg fills what is used.
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    iovec area{buffer.data(), std::min(missing, buffer.size())};
    msghdr header{};
    header.msg_iov = &area;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    const ssize_t count = ::recvmsg(fd(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (count <= 0) {
      socket_ = Fd();
      break;
    }
    partial_.append(buffer.data(), static_cast<size_t>(count));
    if (const cmsghdr* note = CMSG_FIRSTHDR(&header); note && note->cmsg_type == SCM_CREDENTIALS) {
      std::memcpy(&sender, CMSG_DATA(note) + offsetof(ucred, pid), sizeof sender);
    }
  }
  return std::nullopt;
}

Result<Listener> Listener::Open() {
  std::string reasons;
  for (const char* const parent : kSocketParents) {
    const std::string folder = SocketFolder(parent);
    const std::string path = folder + SocketName(::getpid());
    const Result<> made = MakeOwnFolder(folder, 0700);
    if (made.ok()) {
      ::unlink(path.c_str());  // Left by one that had our pid, and was killed.
      Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
      const int on = 1;
      ::setsockopt(socket.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
      if (AtAddress(::bind, socket, path) && ::chmod(path.c_str(), 0600) == 0 &&
          ::listen(socket.get(), SOMAXCONN) == 0) {
        return Listener(std::move(socket), path);
      }
    }
    const std::string why =
        made.ok() ? "takes no socket (" + ErrnoText() + ")" : made.error().message;
    reasons += Concat(reasons.empty() ? "" : ", ", folder, ' ', why);
  }
  return Error{reasons};
}

Connection Listener::CallAncestor() {
  ProcFs proc("");
  for (pid_t pid = ::getppid(); pid > 0;) {
    for (const char* const parent : kSocketParents) {
      Connection connection = Connection::To(SocketFolder(parent) + SocketName(pid));
      if (connection.open()) return connection;
    }
    pid = proc.ReadStat(proc.Open(pid, "stat")).value_or(ProcessStat()).parent;
  }
  return {};
}

Listener::~Listener() {
  if (socket_.valid()) ::unlink(path_.c_str());
}

std::optional<Connection> Listener::Accept() {
  spare_ = Fd();
  Fd socket(::accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC));
  spare_ = Fd(::fcntl(fd(), F_DUPFD_CLOEXEC, 0));
  if (!socket.valid()) return std::nullopt;
  if (spare_.valid()) return Connection(std::move(socket));
  spare_ = std::move(socket);
  ::shutdown(spare_.get(), SHUT_RDWR);
  return Connection();
}

}  // namespace headroom
