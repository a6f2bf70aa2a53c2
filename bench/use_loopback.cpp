// The smallest job that uses its network namespace: one datagram to its own loopback.

#include <netinet/in.h>
#include <sys/socket.h>

int main() {
  const sockaddr_in discard{.sin_family = AF_INET, .sin_port = htons(9), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, reinterpret_cast<const sockaddr*>(&discard),
                sizeof discard) == 1
             ? 0
             : 1;
}
