/* libFuzzer harness for the number-table reader, under each kind of request. */
#include "io/table/table.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const gw_table_options REQUESTS[] = {{.unit = ""},
                                                {.columns = 1, .unit = "m/s", .ordered = true},
                                                {.names = "z,x", .columns = 2, .unit = "m"},
                                                {.names = "z,y,x", .columns = 3, .ordered = true}};
    for (size_t i = 0; size > 0 && i < sizeof REQUESTS / sizeof *REQUESTS; i++) {
        FILE *stream = fmemopen((void *)data, size, "rb");
        if (!stream)
            abort();
        gw_table_options options = REQUESTS[i];
        options.size = sizeof options;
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
