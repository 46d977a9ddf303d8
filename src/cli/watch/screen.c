#include "cli/watch/screen.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"

/* The alternate screen, with no cursor and no wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

#define DEFAULT_LINES 24

static bool full;
static int keys = -1, signals = -1;
static struct termios saved;

static void enter(void)
{
	struct termios raw;

	fputs(ENTER, stdout);
	if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &saved))
		return;
	raw = saved;
	raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	raw.c_cc[VMIN] = 1;
	tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	keys = STDIN_FILENO;
}

static void leave(void)
{
	if (keys >= 0)
		tcsetattr(keys, TCSANOW, &saved);
	keys = -1;
	fputs(LEAVE, stdout);
	fflush(stdout);
}

void rw_screen_open(bool full_screen)
{
	static const int watched[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP };
	sigset_t set;

	if (!full_screen)
		return;
	sigemptyset(&set);
	for (size_t i = 0; i < RW_ARRAY_SIZE(watched); i++)
		sigaddset(&set, watched[i]);
	signals = signalfd(-1, &set, SFD_CLOEXEC);
	full = signals >= 0;
	if (full) {
		sigprocmask(SIG_BLOCK, &set, NULL);
		enter();
	}
}

void rw_screen_close(void)
{
	if (!full)
		return;
	leave();
	close(signals);
	signals = -1;
	full = false;
}

size_t rw_screen_lines(void)
{
	struct winsize size;

	if (!full)
		return 0;
	return !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row ? size.ws_row
								       : DEFAULT_LINES;
}

void rw_screen_show(const char *frame)
{
	if (!full) {
		puts(frame);
	} else {
		/* A newline after the bottom line would scroll. */
		for (const char *before = HOME; *frame; before = "\n") {
			size_t length = strcspn(frame, "\n");

			printf("%s" ERASE_LINE "%.*s", before, (int)length, frame);
			frame += length + !!frame[length];
		}
		fputs(ERASE_BELOW, stdout);
	}
	fflush(stdout);
}

static bool goes_on_after_signal(void)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info) || info.ssi_signo != SIGTSTP)
		return false;
	leave();
	raise(SIGSTOP);
	enter();
	return true;
}

static bool goes_on_after_key(void)
{
	char key;

	return read(keys, &key, 1) == 1 && key != 'q' && key != 'Q';
}

bool rw_screen_wait(uint64_t nanoseconds)
{
	uint64_t end = rw_now() + nanoseconds;

	for (uint64_t now = rw_now(); now < end; now = rw_now()) {
		struct pollfd watched[] = { { signals, POLLIN, 0 }, { keys, POLLIN, 0 } };
		uint64_t milliseconds = RW_DIV_UP(end - now, RW_MSEC);

		if (poll(watched, RW_ARRAY_SIZE(watched), (int)RW_MIN(milliseconds, 60000)) <= 0)
			continue;
		if (watched[0].revents ? !goes_on_after_signal() : !goes_on_after_key())
			return false;
	}
	return true;
}
