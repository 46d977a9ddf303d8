/* RDMA netlink, as far as libibverbs must get to learn that fork needs no care. */
#ifndef CONNECTX_NETLINK_H
#define CONNECTX_NETLINK_H

/* For any descriptor that this thread closes. */
void netlink_close(int fd);

#endif
