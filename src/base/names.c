/* The words that users type for types, devices, boundaries and amounts of memory. */
#include "base/status.h"
#include "base/types.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NAME_OF(dtype, name, ...) [dtype] = (name),
static const char *const dtype_names[] = {GW_TYPE_TABLE(NAME_OF) GW_COMPLEX_TABLE(NAME_OF)};

static const char *const boundary_names[] = {
    [GW_BOUNDARY_CONSTANT] = "constant",
    [GW_BOUNDARY_CLAMP] = "clamp",
    [GW_BOUNDARY_WRAP] = "wrap",
    [GW_BOUNDARY_SYMMETRIC] = "symmetric",
    [GW_BOUNDARY_REFLECT101] = "reflect101",
    [GW_BOUNDARY_FIXED] = "fixed",
};

size_t gw_dtype_size(gw_dtype dtype) {
    return (size_t)gw_traits_of(dtype).bytes;
}

const char *gw_dtype_name(gw_dtype dtype) {
    return gw_dtype_is_known(dtype) ? dtype_names[dtype] : "unknown";
}

gw_status gw_dtype_parse(const char *name, gw_dtype *dtype) {
    int index;
    GW_REQUIRE(dtype);
    GW_TRY(gw_name_find("dtype", name, dtype_names, GW_COUNT_OF(dtype_names), &index));
    *dtype = (gw_dtype)index;
    return GW_OK;
}

gw_dtype gw_dtype_result(gw_dtype input) {
    if (gw_dtype_is_complex(input))
        return input;
    return gw_dtype_is_known(input) ? gw_traits_of(input).real : GW_FLOAT64;
}

const char *gw_boundary_name(gw_boundary boundary) {
    const bool known = boundary >= GW_BOUNDARY_CONSTANT && boundary <= GW_BOUNDARY_FIXED;
    return known ? boundary_names[boundary] : "unknown";
}

gw_status gw_boundary_parse(const char *name, gw_boundary *boundary) {
    int index;
    GW_REQUIRE(name);
    GW_REQUIRE(boundary);
    if (strcmp(name, "reflect") == 0 || strcmp(name, "mirror") == 0)
        return GW_FAIL(GW_ERROR_VALUE,
                       "boundary \"%s\" means different things in different libraries; use "
                       "symmetric (b a | a b c) or reflect101 (c b | a b c)",
                       name);
    GW_TRY(gw_name_find("boundary", name, boundary_names, GW_COUNT_OF(boundary_names), &index));
    *boundary = (gw_boundary)index;
    return GW_OK;
}

gw_status gw_device_parse(const char *name, gw_device *device) {
    enum {
        PREFIX = sizeof "cuda:" - 1,
        MOST_DIGITS = 6
    };
    GW_REQUIRE(name);
    GW_REQUIRE(device);
    const size_t digits =
        strncmp(name, "cuda:", PREFIX) == 0 ? strspn(name + PREFIX, "0123456789") : 0;
    if (strcmp(name, "auto") == 0)
        *device = (gw_device){GW_DEVICE_AUTO, 0};
    else if (strcmp(name, "cpu") == 0)
        *device = (gw_device){GW_DEVICE_CPU, 0};
    else if (strcmp(name, "cuda") == 0)
        *device = (gw_device){GW_DEVICE_CUDA, 0};
    else if (digits > 0 && digits <= MOST_DIGITS && name[PREFIX + digits] == '\0')
        *device = (gw_device){GW_DEVICE_CUDA, (int)strtol(name + PREFIX, NULL, 10)};
    else
        return GW_FAIL(GW_ERROR_VALUE, "device is \"%.100s\"; use auto, cpu, cuda or cuda:N", name);
    return GW_OK;
}

gw_status gw_memory_parse(const char *text, size_t *bytes) {
    static const char units[] = "KMGT";
    GW_REQUIRE(text);
    GW_REQUIRE(bytes);
    /* By hand, because strtod() takes its decimal mark from the locale. */
    double amount = 0, place = 1;
    const char *at = text;
    for (bool fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
        place /= fraction ? 10 : 1;
        fraction |= *at == '.';
        amount = *at == '.' ? amount : 10 * amount + (*at - '0');
    }
    at += strspn(at, " ");
    const char *unit = *at ? strchr(units, toupper((unsigned char)*at)) : NULL;
    amount = unit ? ldexp(amount * place, 10 * (int)(unit - units + 1)) : 0;
    if (!(amount >= 1024 && amount < 0x1p62) ||
        (at[1] && strcasecmp(at + 1, "B") != 0 && strcasecmp(at + 1, "iB") != 0))
        return GW_FAIL(GW_ERROR_VALUE,
                       "memory is \"%s\"; give an amount with its unit, such as 512M or 1.5G",
                       text);
    *bytes = (size_t)amount;
    return GW_OK;
}
