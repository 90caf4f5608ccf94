"""What a clustering means: markers, covariates and the support of each view."""
