"""Pure JAX building blocks, each usable under jit, vmap and grad."""
