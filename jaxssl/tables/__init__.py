"""From a user's table to a feature matrix and back, for `jaxssl label` and `jaxssl predict`."""
