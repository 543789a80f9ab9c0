"""Paper tables, benchmarks and notebooks. These import jaxssl, never the reverse."""
