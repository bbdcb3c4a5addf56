"""JAX functions, traced to HLO. Only a worker may import the modules that import jax."""
