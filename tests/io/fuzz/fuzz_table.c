/* libFuzzer harness for the number-table reader, under each kind of request. */
#include "io/table/table.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct {
        const char *names;
        int64_t columns;
    } REQUESTS[] = {{NULL, 0}, {NULL, 1}, {"z,x", 2}, {"z,y,x", 3}};
    for (size_t i = 0; size > 0 && i < sizeof REQUESTS / sizeof *REQUESTS; i++) {
        FILE *stream = fmemopen((void *)data, size, "rb");
        if (!stream)
            abort();
        const gw_table_options options = {sizeof options, REQUESTS[i].names, REQUESTS[i].columns};
        gw_table table;
        const bool sound = gw_table_parse(stream, &options, &table) == GW_OK
                               ? table.rows > 0 && table.columns > 0 &&
                                     (!options.columns || table.columns == options.columns)
                               : !table.values && !strpbrk(gw_last_error(), "\r\n");
        if (!sound)
            abort();
        gw_table_free(&table);
        (void)fclose(stream);
    }
    return 0;
}
