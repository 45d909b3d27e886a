/* libFuzzer harness for every array format but HDF5. $GRIDWAVE_FUZZ_START, the bytes that an input
 * may start with, keeps it to one. */
#include "arrays.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *starts = getenv("GRIDWAVE_FUZZ_START");
    fuzz_choice choice;
    fuzz_take_choice(data, &size, &choice);
    if (size == 0 || (starts && *starts && !strchr(starts, data[0])) ||
        memmem(data, size, "\x89HDF", 4))
        return 0;
    unlink(FUZZ_FILE);
    FILE *file = fopen(FUZZ_FILE, "wb");
    fuzz_require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    gw_image image;
    if (gw_image_read_header(FUZZ_FILE,
                             &(gw_read_options){sizeof(gw_read_options), .layout = "YXZ"},
                             &image) == GW_OK)
        gw_image_free(&image);
    fuzz_check_file(&choice, data[size - 1]);
    return 0;
}
