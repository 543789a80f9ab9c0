"""The parts of `TableEncoder`: from columns of any type to numbers, with NumPy alone."""
