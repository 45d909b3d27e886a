/* The progress bar, drawn on a terminal once work has taken a second. */
#include "framework/state.h"

#include <math.h>
#include <time.h>

enum {
    BAR_CELLS = 30
};

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int cli_progress_draw(void *data, double done) {
    cli_state *state = data;
    const double now = cli_seconds();
    if (state->file)
        done = fmax((state->file - 1 + done) / state->files, state->progress_done);
    if (done < state->progress_done) /* the next call to the library */
        state->progress_started = now;
    state->progress_done = done;
    const double spent = now - state->progress_started;
    if (spent < 1 || done <= 0)
        return 0;
    char bar[BAR_CELLS + 1] = "";
    for (int cell = 0; cell < BAR_CELLS; cell++)
        bar[cell] = cell < (int)(done * BAR_CELLS) ? '#' : '.';
    const long long left = (long long)(spent * (1 - done) / done) + 1;
    fprintf(stderr, "\r[%s] %3.0f%%  %lld:%02lld left\033[K", bar, 100 * done, left / 60,
            left % 60);
    state->bar_drawn = true;
    return 0;
}

void cli_progress_clear(cli_state *state) {
    if (state->bar_drawn)
        fputs("\r\033[K", stderr);
    state->bar_drawn = false;
}
