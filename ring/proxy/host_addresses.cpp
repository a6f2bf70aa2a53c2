#include "ring/proxy/host_addresses.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>

namespace entomb {

bool HostAddresses::has(const Address& address) {
  if (!socket_) socket_.reset(::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const std::string_view bytes = address.own_bytes();
  struct {
    nlmsghdr header;
    rtmsg route;
    rtattr destination;
    std::array<char, 16> value;
  } question{};
  question.destination = {static_cast<uint16_t>(RTA_LENGTH(bytes.size())), RTA_DST};
  question.header = {uint32_t{sizeof(nlmsghdr) + sizeof(rtmsg)} + question.destination.rta_len, RTM_GETROUTE,
                     NLM_F_REQUEST};
  question.route = {static_cast<uint8_t>(address.is_v4() ? AF_INET : AF_INET6), static_cast<uint8_t>(8 * bytes.size())};
  bytes.copy(question.value.data(), bytes.size());
  struct {
    nlmsghdr header;
    union {
      rtmsg route;
      int error;
    };
  } answer{};
  // The kernel has answered when the first call returns.
  if (::send(socket_.get(), &question, question.header.nlmsg_len, 0) < 0 ||
      ::recv(socket_.get(), &answer, sizeof answer, 0) != sizeof answer) {
    return true;
  }
  if (answer.header.nlmsg_type == RTM_NEWROUTE) return answer.route.rtm_type != RTN_UNICAST;
  return answer.error != -ENETUNREACH && answer.error != -EHOSTUNREACH;
}

}  // namespace entomb
