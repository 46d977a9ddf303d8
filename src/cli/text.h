/* Text that comes from users and peers. */
#ifndef RW_CLI_TEXT_H
#define RW_CLI_TEXT_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes in the UTF-8 character at the start of a non-empty string; 0 if it is invalid. */
size_t rw_text_character_length(const char *text);

/* Overwrites control characters, those of bidirectional text and invalid UTF-8 with '?'. Returns
 * text. */
char *rw_text_make_printable(char *text);

/* The same for a field of `size` bytes from another process, which may lack its end. */
void rw_text_received(char *field, size_t size);

/* Holds any path, even one of quotes alone. */
#define RW_SHELL_WORD_BYTES (4 * PATH_MAX)

/* Quotes text of less than PATH_MAX bytes so that a shell reads it back unchanged. Returns word. */
const char *rw_shell_word(const char *text, char word[RW_SHELL_WORD_BYTES]);

/* The parsers take the whole string or nothing. They return 0 or -EINVAL. */

/* A decimal integer from min to max. */
int rw_parse_int(const char *text, int min, int max, int *out);

/* Bytes, with an optional K, M or G for powers of 1024. */
int rw_parse_size(const char *text, size_t *out);

/* Seconds, fractions allowed, or a number followed by ms, s, m or h. At most a year. */
int rw_parse_duration(const char *text, uint64_t *nanoseconds);

#endif
