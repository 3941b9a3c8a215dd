"""Reading images, corpora and data sets; writing exports."""
