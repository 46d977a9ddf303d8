/* The release of an NCCL that is already in the process. It loads nothing. For any thread. */
#ifndef RW_DL_NCCL_RELEASE_H
#define RW_DL_NCCL_RELEASE_H

#define RW_UNKNOWN_RELEASE 0

/*
 * Asks the library or program that holds this address, such as the logger's that NCCL gave us, and
 * no other: a process may have two NCCLs. 23007 stands for 2.30.7. The release is unknown if NCCL
 * was linked in with its symbols hidden.
 */
int rw_nccl_release_at(const void *address);

#endif
