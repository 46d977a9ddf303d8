/*
 * Gets entries into the host's record. A thread of its own writes them, so a folder that is slow or
 * hangs delays nobody. A process that has no entry has no such thread, and makes no file.
 *
 * Entries that find no room, or cannot be written, are counted in the next that is.
 *
 * Threading: any thread, with any lock, unless it says otherwise.
 */
#ifndef RW_CONTROL_RECORDER_H
#define RW_CONTROL_RECORDER_H

#include "base/clock.h"
#include "base/record_line.h"
#include "control/loop.h"

#define RW_RECORDER_QUEUE 4096
#define RW_RECORDER_PATIENCE (500 * RW_MSEC)

/* Once the settings are loaded. Until then, and if they turn the record off, entries are ignored.
 */
void rw_recorder_start(void);

/* Flushes, and ends the thread. One that hangs is not waited for. */
RW_LOOP_UNLOCKED void rw_recorder_stop(void);

void rw_recorder_add(const struct rw_entry *entry);

/*
 * For one who is about to return an error, after which the process may exit. Waits until all is
 * written, or the oldest entry has waited for RW_RECORDER_PATIENCE and the writer has had a turn.
 */
RW_LOOP_UNLOCKED void rw_recorder_flush(void);

/*
 * Records an error that one of NCCL's calls is about to return, and flushes. NCCL may repeat the
 * call, so a cause that has just been recorded is not. `cause` is static, and `port` may be NULL.
 */
RW_LOOP_UNLOCKED void rw_record_refusal(const char *cause, const char *port, const char *text);

/* As the kernel names it, which a port's Data Direct form is not. */
void rw_entry_name_port(char name[RW_ENTRY_PORT_BYTES], const char *port);

#endif
