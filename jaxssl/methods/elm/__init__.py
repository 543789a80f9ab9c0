"""Methods on hidden features or kernels."""
