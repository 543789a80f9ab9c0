"""Methods: recipes over the building blocks, one file each."""
