"""Methods that learn a metric."""
