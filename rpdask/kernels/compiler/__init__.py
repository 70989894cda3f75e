"""How kernels are compiled and cached, and the vector type that they use."""
