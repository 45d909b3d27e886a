/* The arguments that the bindings of the transposes share. */
#ifndef GWPY_ADJOINT_H
#define GWPY_ADJOINT_H

#include "binding/binding.h"

#include <gridwave/adjoint.h>

/* Reads the fields in their order. The operand and either gradient may be None. */
gw_adjoint_arrays gwpy_adjoint_arrays(gwpy_call *call);

#endif
