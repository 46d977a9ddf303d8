/*
 * Log lines, through the host's logger, and the explanations that travel up to whoever logs.
 *
 * Every line gets the prefix "NET/Railweave: ", a warning the local host's name too. Control
 * characters are replaced, so text from a user or a peer cannot forge a line.
 *
 * Threading: any thread. Never on the data path.
 */
#ifndef RW_BASE_LOG_H
#define RW_BASE_LOG_H

#include "base/compiler.h"
#include "nccl_net_abi.h"

/* With no logger, lines are dropped. */
void rw_log_set(nccl_logger_t logger);

RW_COLD RW_PRINTF(4, 5) void rw_log(enum nccl_log_level level, const char *file, int line,
				    const char *format, ...);

#define rw_warn(...) rw_log(NCCL_LOG_WARN, __FILE__, __LINE__, __VA_ARGS__)
#define rw_info(...) rw_log(NCCL_LOG_INFO, __FILE__, __LINE__, __VA_ARGS__)

#define RW_HOST_NAME_BYTES 64

const char *rw_host_name(void);

/* NCCL cuts a line at 1,024 bytes, its own prefix included. Longer ones are sent in pieces. */
#define RW_LOG_PIECE_BYTES 850
#define RW_WHY_BYTES 768

/*
 * The cause of a failure and its remedy, in sentences. A function that may be retried fills one
 * in instead of logging, so that the caller logs once, when it gives up.
 */
struct rw_why {
	char text[RW_WHY_BYTES];
};

RW_COLD RW_PRINTF(2, 3) void rw_why_write(struct rw_why *why, const char *format, ...);

/* Fills in why and gives err. A macro, so that compilers and analysers can see the result. */
#define rw_explain(why, err, ...)               \
	({                                      \
		int explained_ = (err);         \
		rw_why_write(why, __VA_ARGS__); \
		explained_;                     \
	})

/* Adds to the string in text. What does not fit is cut, and "..." marks the cut. */
RW_COLD RW_PRINTF(3, 4) void rw_append(char *text, size_t size, const char *format, ...);

#define rw_explain_more(why, ...) rw_append((why)->text, sizeof((why)->text), __VA_ARGS__)

/* Like strerror(), for either sign, but safe on any thread. */
const char *rw_errno_text(int err);

#endif
