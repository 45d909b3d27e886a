/* What the harnesses for array formats share. Files go in the current folder. */
#ifndef FUZZ_ARRAYS_H
#define FUZZ_ARRAYS_H

#include "gridwave/io.h"
#include "gridwave/support.h"

#define FUZZ_FILE "in.bin"

/* What follows "@@@" in an input: a crop, a part and a layout, each on a line. */
typedef struct fuzz_choice {
    char text[200];
    gw_read_options options;
} fuzz_choice;

void fuzz_require(bool condition);

/* Takes the choice off the input's end. */
void fuzz_take_choice(const uint8_t *data, size_t *size, fuzz_choice *choice);

/* If FUZZ_FILE can be read, a crop must equal the slice, read or mapped. The image must then pass
 * the geometric change that `variant` picks, be written, and read back the same. */
void fuzz_check_file(const fuzz_choice *choice, size_t variant);

#endif
