/* Files that hold several arrays: which is asked for, and telling of the others. */
#include "io/format.h"

#include <stdlib.h>
#include <string.h>

int64_t gw_reader_part_number(const gw_reader *reader) {
    const char *part = reader->options.part;
    return part && strspn(part, "0123456789") == strlen(part) ? strtoll(part, NULL, 10) : -1;
}

void gw_reader_list_part(gw_reader *reader, const gw_part *part) {
    gw_list_add(&reader->parts, "%lld%s%.200s%s", (long long)part->number, *part->name ? " (" : "",
                part->name, *part->name ? ")" : "");
    if (reader->options.list)
        reader->options.list(reader->options.list_data, part);
}

gw_status gw_reader_refuse_part(const gw_reader *reader) {
    if (reader->parts.count == 0)
        return GW_FAIL(
            GW_ERROR_VALUE,
            "has no part \"%.100s\"; the parts of a file are FITS extensions, OME series "
            "or HDF5 datasets",
            reader->options.part);
    return GW_FAIL(GW_ERROR_VALUE, "has no array in a part \"%.100s\"; its parts are %s",
                   reader->options.part, reader->parts.text);
}
