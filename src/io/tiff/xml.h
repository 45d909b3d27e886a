/* The elements of OME-XML that say where planes lie and how large they are. */
#ifndef GW_IO_TIFF_XML_H
#define GW_IO_TIFF_XML_H

#include "io/source.h"

typedef enum gw_ome_kind {
    GW_OME_ROOT,
    GW_OME_BINARY_ONLY,
    GW_OME_IMAGE,
    GW_OME_PIXELS,
    GW_OME_CHANNEL,
    GW_OME_TIFF_DATA /* with the FileName of its UUID element, and that one's text as UUID */
} gw_ome_kind;

typedef struct gw_ome_element {
    gw_ome_kind kind;
    int64_t at; /* in `words` */
} gw_ome_element;

/* Elements in the document's order. Starts zeroed. */
typedef struct gw_ome {
    gw_ome_element *elements;
    int64_t count, capacity;
    char *words;   /* names and values in turn, each ending in 0; an empty name ends an element's */
    bool has_more; /* than gridwave writes back */
} gw_ome;

/* XML that is not well formed is GW_ERROR_FILE. Free `ome` after a failure too. */
gw_status gw_ome_parse(const char *text, gw_ome *ome);

/* Leaves it zeroed. */
void gw_ome_free(gw_ome *ome);

/* The value in UTF-8, or "". */
const char *gw_ome_attribute(const gw_ome *ome, int64_t element, const char *name);

#endif
