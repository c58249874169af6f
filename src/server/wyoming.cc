#include "server/wyoming.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace gloam::server {
namespace {

constexpr Index kMostClients = 64;

void turn_on(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

}  // namespace

WyomingServer::WyomingServer(const std::string& host, int port) : host_(host) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found) == 0) {
    socket_ = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    turn_on(socket_, SOL_SOCKET, SO_REUSEADDR);
    const bool listens =
        socket_ >= 0 && bind(socket_, found->ai_addr, found->ai_addrlen) == 0 && listen(socket_, kMostClients) == 0;
    freeaddrinfo(found);
    if (listens) return;
    if (socket_ >= 0) close(socket_);
  }
  fail(
      "cannot listen on {}, port {}: the port may be in use, or the host not this machine. Change --wyoming or "
      "--wyoming-host",
      host, port);
}

WyomingServer::~WyomingServer() { close(socket_); }

std::shared_ptr<void> WyomingServer::start(Services& services, Watcher& watcher) {
  sockaddr_in6 address{};  // The port lies at the same place in an address of either family.
  socklen_t size = sizeof address;
  getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
  if (!AccessPolicy{.host = host_}.is_local())
    watcher.warn("Wyoming has no key, so anyone who can reach its port can use the recogniser and the voice");
  watcher.note(fmt::format("Wyoming is at {}, port {}", host_, ntohs(address.sin6_port)));
  const auto thread = std::make_shared<std::jthread>([this, &services] {
    ConnectionThreads clients(kMostClients, pressure_,
                              [&](Connection& connection) { serve_wyoming_client(connection, services); });
    while (!pressure_.stopping) {
      pollfd arrival{.fd = socket_, .events = POLLIN};
      if (poll(&arrival, 1, /*timeout=*/100) <= 0) continue;
      const int client = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
      if (client < 0) continue;
      turn_on(client, IPPROTO_TCP, TCP_NODELAY);
      clients.add(client);
    }
    clients.join();
  });
  return {nullptr, [this, thread](void* /*nothing*/) { pressure_.draining = pressure_.stopping = true; }};
}

}  // namespace gloam::server
