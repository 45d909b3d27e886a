/* Naming what a read or a write leaves out. */
#ifndef GW_IO_NOTES_H
#define GW_IO_NOTES_H

#include "gridwave/io.h"

enum {
    GW_LIST_BYTES = 1024,
    GW_MOST_NOTES = 6
};

/* Names parted by commas. One that is full ends in a count of the others. Starts zeroed. */
typedef struct gw_list {
    char text[GW_LIST_BYTES];
    int named_bytes;
    int64_t count, unnamed;
} gw_list;

/* Control characters become '?', as a name may come from the file. */
void gw_list_add(gw_list *list, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same, unless the list has that name. */
void gw_list_add_once(gw_list *list, const char *name);

/* Lines held back until the call has succeeded. Starts zeroed. */
typedef struct gw_notes {
    int count;
    char lines[GW_MOST_NOTES][GW_LIST_BYTES + 256];
} gw_notes;

void gw_notes_add(gw_notes *notes, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `note` may be NULL. */
void gw_notes_send(const gw_notes *notes, const char *path, gw_note_fn *note, void *data);

#endif
