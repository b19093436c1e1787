// Spreads charges onto the mesh and gathers their forces, by mesh_cpu.h or mesh_cuda.h.
#include "generated/spreading.h"
